"""Tools for native code, which know nothing of Caffe or of a device."""
