// The text of helpers.ptx, as the build has preprocessed it.
#pragma once

extern const char embedded_helpers[] __attribute__((visibility("hidden")));
