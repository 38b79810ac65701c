// Keeps tokens and passwords out of reports, which get published. Results are released with free().
#pragma once

// Removes the user, password, query and fragment of each URL in `text`. The text can only get shorter.
// text_escaped calls this, so every report has it done already.
void secrets_strip_urls(char *text);

// Names a command without its arguments: "./app", "python3 train.py", "python3 -m pytest" or "sh -c".
// `words` ends with NULL.
char *secrets_program_name(char *const *words);
