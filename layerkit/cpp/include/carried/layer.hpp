// The members that a fork adds to Layer take the place of this file.
