// Adds sites to the manifest. A site is one check that can report a fault,
// and a kernel reports only its number.
#pragma once

#include "inject/kernels/ptx/writer.h"

// Completes the site with the statement's source location and kernel, adds it, and gives its number.
uint32_t sites_add(struct writer *writer, const struct statement *statement, struct manifest_site site);

// The site for a check of this access, to be passed to sites_add.
struct manifest_site sites_describe(struct writer *writer, const struct access *access);
// Gives sites to the statement's stores of a pointer's size that need no check. The host tells by a kernel's
// sites whether it may store a pointer.
void sites_add_proven_stores(struct writer *writer, const struct statement *statement);
