// The text of module.ptx, as the build has preprocessed it.
#pragma once

extern const char embedded_shadow_module[] __attribute__((visibility("hidden")));
