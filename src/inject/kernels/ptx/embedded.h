// The .ptx files of this folder, as the build has preprocessed them.
#pragma once

extern const char embedded_helpers[] __attribute__((visibility("hidden")));
extern const char embedded_shadow[] __attribute__((visibility("hidden")));
extern const char embedded_windows[] __attribute__((visibility("hidden")));
