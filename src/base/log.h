// The log that --log asks for: what gputally loaded, intercepted, patched and left out, and why.
//
// Every process of a run appends to the one file. Writing a line allocates nothing, leaves no descriptor open
// and keeps errno, so the recorder can do it from any thread. The kernel checker uses `log` in
// inject/interface.h. People attach the log to bug reports: never write arguments or environment values to
// it.
#pragma once

// The file's absolute path, or NULL if there is no log. The file must exist, and the string is borrowed.
extern const char *log_path;

// Appends one line, with this process's number and name in front. Without a log, the arguments are not
// evaluated.
#define LOG(...)                                                                                             \
  do {                                                                                                       \
    if (__builtin_expect(!!log_path, 0)) log_line(__VA_ARGS__);                                              \
  } while (0)

// Does nothing if there is no log.
__attribute__((cold, format(printf, 1, 2))) void log_line(const char *format, ...);
