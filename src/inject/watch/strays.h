// Accesses by the device to memory that is not mapped. Most are rightful: its stack, its constants, and what
// it allocates. So only two patterns are reported:
//
// - One load or store touches the edge of a mapping, and the element just outside it. The section is too
// short.
// - The address is held by a pointer that the host put into a mapped structure. Its target was never mapped.
#pragma once

#include "inject/watch/watch.h"

void strays_note_edge(struct access access);
void strays_note_unmapped(struct access access);

// From now on, a pointer in a structure may rightly lead to memory that is not mapped.
void strays_note_device_memory(void);
