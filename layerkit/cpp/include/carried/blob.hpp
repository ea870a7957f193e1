// The members that a fork adds to Blob take the place of this file.
