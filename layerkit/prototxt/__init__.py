"""Reading prototxt: first as protobuf's text format with no schema, then as layers and nets."""
