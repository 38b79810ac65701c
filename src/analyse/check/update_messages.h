// The message and the help for each kind of fact that the watcher finds.
#pragma once

#include "analyse/findings/findings.h"

void update_messages_missing_update(struct finding *finding);
void update_messages_not_awaited(struct finding *finding);
void update_messages_unset(struct finding *finding);
void update_messages_outside(struct finding *finding);
void update_messages_unmapped_target(struct finding *finding);

bool frame_is_fortran(const struct frame *frame); // the frame may be NULL

// A module's variable has a symbol such as "grid::rate", but the source says "rate". It points into `name`.
const char *names_without_module(const char *name);

// For a missing update whose read was not seen. The text ends the help of every such warning.
void update_messages_suspected(struct finding *finding);
#define UPDATE_MESSAGES_HOW_TO_KNOW                                                                          \
  ". A build with `gputally flags` shows whether a stale value is read, and where"
