// The texts of the files routines_*.ptx, as the build has preprocessed them.
#pragma once

extern const char embedded_routines_sm_80[] __attribute__((visibility("hidden")));
extern const char embedded_routines_sm_90[] __attribute__((visibility("hidden")));
extern const char embedded_routines_with_copies[] __attribute__((visibility("hidden")));
