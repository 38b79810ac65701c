// Keeps checked images in the disk cache: their machine code, and all that the host knows of it. For any
// thread.
#pragma once

#include "inject/kernels/host/images.h"

// NULL if there is none. `file` is as for the image's units.
struct image *stored_images_read(const struct digest *name, const char *file);
void stored_images_write(const struct digest *name, const struct image *image);
