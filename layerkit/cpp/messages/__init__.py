"""Protobuf without protobuf: a fork's messages, their values, and their C++ accessors."""
