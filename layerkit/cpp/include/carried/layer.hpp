// The members that a fork adds to Layer take the place of this file. In 2014 this one gave an enum.
virtual const char* type() const { return ""; }
