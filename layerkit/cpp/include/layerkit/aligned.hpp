// Comes with a header of vector instructions, which count on the alignment that malloc promises.
#pragma once

static const bool layerkit_is_aligned = (::layerkit::keep_malloc_alignment(), true);
