// Recognises a finding in another run: after a rebuild, with its line moved, or from another checkout folder.
#pragma once

#include "analyse/findings/findings.h"

struct fingerprint {
  char text[32];
};

// One for each finding, in their order and no two alike; to be released with free(). It is made of the kind,
// the resource, the function and the file's name. Findings that share those are numbered in the order of
// their lines.
struct fingerprint *identity_fingerprints(const struct findings *findings);

// The message without its paths and versions, to be released with free().
char *identity_of_message(const char *message);
