#include "cli/toml_reader.h"

extern "C" {
#include "base/text.h"
}

#include <algorithm>
#include <sstream>
#include <toml.hpp>

namespace {

// Debian 12 and Ubuntu 24.04 have toml11 3, and later systems have 4, which gives lines in another way.
#if TOML11_VERSION_MAJOR >= 4
unsigned line_of(const toml::source_location &location) { return location.first_line_number(); }
unsigned line_of(const toml::syntax_error &error) {
  const auto &locations = error.errors().at(0).locations();
  return locations.empty() ? 0 : line_of(locations.back().first);
}
#else
unsigned line_of(const toml::source_location &location) { return location.line(); }
unsigned line_of(const toml::syntax_error &error) { return line_of(error.location()); }
#endif

// toml11 writes "[error] toml::parse_table: invalid line format", and then quotes the document.
char *cause_of(const std::exception &error) {
  std::string cause = error.what();
  cause = cause.substr(0, cause.find('\n'));
  for (const std::string start : {"[error] ", "toml::"})
    if (cause.compare(0, start.size(), start) == 0) cause.erase(0, start.size());
  size_t function_end = cause.find(": ");
  if (function_end < cause.find(' ')) cause.erase(0, function_end + 2);
  if (cause.find("unknown value") != std::string::npos)
    cause = "a value is text in straight quotes, a number, true, false or a list";
  return text_copy(cause.c_str());
}

// toml11 recurses into each bracket, and has no limit of its own. Returns the line at which too many are
// open, or 0.
unsigned find_deep_nesting(const char *text) {
  enum { DEEPEST = 200 };
  unsigned line = 1;
  unsigned depth = 0;
  for (; *text; text++) {
    if (*text == '\n') line++;
    if (*text == '[' || *text == '{') depth++;
    if (depth && (*text == ']' || *text == '}')) depth--;
    if (depth > DEEPEST) return line;
  }
  return 0;
}

void convert(const toml::value &from, int levels, toml_value &to);

void convert_array(const toml::value &from, int levels, toml_value &to) {
  to.items = new toml_value[from.as_array().size()]();
  for (const toml::value &item : from.as_array()) convert(item, levels - 1, to.items[to.count++]);
}

void convert_table(const toml::value &from, int levels, toml_value &to) {
  to.items = new toml_value[from.as_table().size()]();
  for (const auto &entry : from.as_table()) {
    toml_value &item = to.items[to.count++];
    item.key = text_copy(entry.first.c_str());
    convert(entry.second, levels - 1, item);
  }
  std::sort(to.items, to.items + to.count,
            [](const toml_value &one, const toml_value &other) { return one.line < other.line; });
}

void convert(const toml::value &from, int levels, toml_value &to) {
  to.line = line_of(from.location());
  to.type = TOML_OTHER;
  if (from.is_boolean()) {
    to.type = TOML_BOOLEAN;
    to.text = text_copy(from.as_boolean() ? "true" : "false");
  } else if (from.is_integer()) {
    to.type = TOML_INTEGER;
    to.text = text_format("%lld", static_cast<long long>(from.as_integer()));
  } else if (from.is_string()) {
    const std::string &text = toml::get<std::string>(from);
    if (text.find('\0') != std::string::npos) return;
    to.type = TOML_STRING;
    to.text = text_copy(text.c_str());
  } else if (from.is_array()) {
    to.type = TOML_ARRAY;
    if (levels) convert_array(from, levels, to);
  } else if (from.is_table()) {
    to.type = TOML_TABLE;
    if (levels) convert_table(from, levels, to);
  }
}

void release(toml_value &value) {
  for (size_t i = 0; i < value.count; i++) release(value.items[i]);
  delete[] value.items;
  free(value.key);
  free(value.text);
}

const toml::value *follow(const toml::value *value, const char *const *path) {
  for (; *path; path++) {
    if (!value->is_table() || !value->contains(*path)) return nullptr;
    value = &value->at(*path);
  }
  return value;
}

} // namespace

toml_reading toml_read(const char *text, const char *const *path) {
  enum { LEVELS = 2 }; // a table's values, and the items of those that are arrays
  toml_reading reading = {};
  reading.failure_line = find_deep_nesting(text);
  if (reading.failure_line) {
    reading.failure = text_copy("too many brackets are open");
    return reading;
  }
  try {
    std::istringstream stream(text);
    const toml::value document = toml::parse(stream, "");
    const toml::value *wanted = follow(&document, path);
    if (!wanted) return reading;
    reading.value = new toml_value();
    convert(*wanted, LEVELS, *reading.value);
  } catch (const toml::syntax_error &error) {
    reading.failure = cause_of(error);
    reading.failure_line = line_of(error);
  } catch (const std::exception &error) {
    reading.failure = cause_of(error);
  }
  return reading;
}

void toml_reading_free(toml_reading *reading) {
  if (reading->value) release(*reading->value);
  delete reading->value;
  free(reading->failure);
}
