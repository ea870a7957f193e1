// The members that a fork adds to Caffe take the place of this file.
