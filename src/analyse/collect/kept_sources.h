// Puts the user's source lines round each fact into a kept recording, for reports made elsewhere or later.
#pragma once

#include "analyse/model/history.h"
#include "format/archive.h"

// The facts must be symbolised.
void kept_sources_add(struct history *history, const struct process_history *process,
                      struct archive_writer *archive);
