#include "tools/validate/histograms/uhi.h"

#include "base/json/fields.h"
#include "base/text.h"
#include "tools/validate/histograms/json_text.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>

enum { NEWEST_SCHEMA = 1 };

// The length of the NaN, Infinity or -Infinity at `in`, or 0.
static size_t special_length(const char *in) {
  static const char *const specials[] = {"NaN", "Infinity", "-Infinity"};
  for (size_t i = 0; i < COUNT_OF(specials); i++)
    if (*in == *specials[i] && text_starts_with(in, specials[i])) return strlen(specials[i]);
  return 0;
}

// A copy of the text with NaN and Infinity in quotes. Python writes them bare, which jansson refuses.
static char *with_specials_quoted(const char *text) {
  char *quoted = memory_zeroed(2 * strlen(text) + 1);
  char *out = quoted;
  bool in_string = false;
  for (const char *in = text; *in;) {
    size_t special = in_string ? 0 : special_length(in);
    if (special) {
      *out++ = '"';
      out = mempcpy(out, in, special);
      *out++ = '"';
      in += special;
      continue;
    }
    if (*in == '"') in_string = !in_string;
    if (*in == '\\' && in[1]) *out++ = *in++;
    *out++ = *in++;
  }
  return quoted;
}

// Reads a number, a string that holds one, or null, which stands for NaN.
static bool read_number(const json_t *value, double *number) {
  const char *text = json_string_value(value);
  if (text) {
    char *end;
    *number = strtod(text, &end);
    return end != text && !*end;
  }
  if (json_is_null(value)) {
    *number = NAN;
    return true;
  }
  *number = json_number_value(value);
  return json_is_number(value);
}

// Reads the bins of a regular or a variable axis, with its underflow and overflow. False unless the edges
// rise.
static bool read_edges(const json_t *object, struct axis *axis) {
  const json_t *edges = json_object_get(object, "edges");
  bool is_regular = field_is(object, "type", "regular");
  size_t count = is_regular ? field_count(object, "bins") + 1 : json_array_size(edges);
  double lower = 0;
  double upper = 0;
  double low = -INFINITY;
  if (is_regular && !(read_number(json_object_get(object, "lower"), &lower) &&
                      read_number(json_object_get(object, "upper"), &upper)))
    return false;
  if (count < 2 || count > MOST_BINS) return false;
  for (size_t i = 0; i < count; i++) {
    double high = lower + (upper - lower) * (double)i / (double)(count - 1);
    if (!is_regular && !read_number(json_array_get(edges, i), &high)) return false;
    if (!(high >= low)) return false;
    if (i || json_is_true(json_object_get(object, "underflow")))
      *LIST_ADD(axis->spans) = (struct span){.low = low, .high = high};
    low = high;
  }
  if (json_is_true(json_object_get(object, "overflow")))
    *LIST_ADD(axis->spans) = (struct span){.low = low, .high = INFINITY};
  return true;
}

// Reads an axis of any UHI type. False if the type is unknown, or the axis is not valid.
static bool read_axis(const json_t *object, struct axis *axis) {
  const json_t *metadata = json_object_get(object, "metadata");
  const char *title = field_text(metadata, "label");
  if (!*title) title = field_text(metadata, "name");
  if (*title) axis->title = text_copy(title);
  if (field_is(object, "type", "regular") || field_is(object, "type", "variable"))
    return read_edges(object, axis);
  if (field_is(object, "type", "boolean")) {
    LIST_ADD(axis->spans)->label = text_copy("false");
    LIST_ADD(axis->spans)->label = text_copy("true");
    return true;
  }
  FIELD_EACH (category, object, "categories") {
    if (json_is_string(category))
      LIST_ADD(axis->spans)->label = text_copy(json_string_value(category));
    else if (json_is_number(category))
      LIST_ADD(axis->spans)->label = text_format("%.17g", json_number_value(category));
    else
      return false;
  }
  if (json_is_true(json_object_get(object, "flow"))) LIST_ADD(axis->spans)->label = text_copy("(other)");
  return text_starts_with(field_text(object, "type"), "category_");
}

// Where the numbers of a storage's array go.
enum bin_field {
  FIELD_VALUE,
  FIELD_VARIANCE,
  FIELD_ENTRIES,
  FIELD_SQUARES, // the sum of squared weights, which turns the sum of weights into effective entries
};

static const struct storage {
  const char *type;
  enum content content;
  struct array {
    const char *name;
    enum bin_field field;
  } arrays[4];
} storages[] = {
    {"int", CONTENT_COUNTS, {{"values", FIELD_VALUE}}},
    {"double", CONTENT_COUNTS, {{"values", FIELD_VALUE}}},
    {"weighted", CONTENT_COUNTS, {{"values", FIELD_VALUE}, {"variances", FIELD_VARIANCE}}},
    {"mean",
     CONTENT_MEANS,
     {{"values", FIELD_VALUE}, {"variances", FIELD_VARIANCE}, {"counts", FIELD_ENTRIES}}},
    {"weighted_mean",
     CONTENT_MEANS,
     {{"values", FIELD_VALUE},
      {"variances", FIELD_VARIANCE},
      {"sum_of_weights", FIELD_ENTRIES},
      {"sum_of_weights_squared", FIELD_SQUARES}}},
    {"efficiency", CONTENT_EFFICIENCY, {{"passed", FIELD_VALUE}, {"total", FIELD_ENTRIES}}},
};

struct filling {
  struct histogram *histogram;
  const json_t *index; // of a sparse storage; else NULL
  enum bin_field field;
  size_t count; // of the numbers read so far
};

// Finds the bin of the next number in a sparse storage, whose index has a list of positions for each axis.
static bool find_sparse_bin(const struct filling *filling, size_t *bin) {
  *bin = 0;
  for (size_t i = 0; i < filling->histogram->axis_count; i++) {
    size_t size = filling->histogram->axes[i].spans.count;
    const json_t *entry = json_array_get(json_array_get(filling->index, i), filling->count);
    double position = json_number_value(entry);
    if (!json_is_number(entry) || position < 0 || position >= (double)size) return false;
    *bin = *bin * size + (size_t)position;
  }
  return true;
}

// Puts the numbers of an array into the bins, in order, however deeply its lists are nested.
static bool fill(struct filling *filling, const json_t *value) {
  if (json_is_array(value)) {
    for (size_t i = 0; i < json_array_size(value); i++)
      if (!fill(filling, json_array_get(value, i))) return false;
    return true;
  }
  size_t position = filling->count;
  double number;
  if (!read_number(value, &number) || (filling->index && !find_sparse_bin(filling, &position)) ||
      position >= filling->histogram->bin_count)
    return false;
  struct bin *bin = &filling->histogram->bins[position];
  switch (filling->field) {
  case FIELD_VALUE: bin->value = number; break;
  case FIELD_VARIANCE: bin->variance = number; break;
  case FIELD_ENTRIES: bin->entries = number; break;
  case FIELD_SQUARES: bin->entries = number > 0 ? bin->entries * bin->entries / number : 0; break;
  }
  filling->count++;
  return true;
}

static const struct storage *find_storage(const json_t *object) {
  for (size_t i = 0; i < COUNT_OF(storages); i++)
    if (field_is(object, "type", storages[i].type)) return &storages[i];
  return NULL;
}

// Fills the bins. A storage that has nothing but its type is that of an empty histogram.
static bool read_storage(const json_t *object, struct histogram *histogram, struct error *error) {
  const struct storage *storage = find_storage(object);
  if (!storage)
    return error_set(error, "its storage is of the unknown type '%s'", field_text(object, "type"));
  histogram->content = storage->content;
  if (storage->arrays[1].name) histogram->has_variances = storage->arrays[1].field == FIELD_VARIANCE;
  if (json_object_size(object) == 1) return true;

  const json_t *index = json_object_get(object, "index");
  size_t expected = histogram->bin_count;
  if (index) expected = json_array_size(json_array_get(index, 0));
  for (size_t i = 0; i < COUNT_OF(storage->arrays) && storage->arrays[i].name; i++) {
    const struct array *array = &storage->arrays[i];
    struct filling filling = {.histogram = histogram, .index = index, .field = array->field};
    if (!fill(&filling, json_object_get(object, array->name)) || filling.count != expected)
      return error_set(error, "its '%s' are not %s that fit its axes", array->name,
                       text_count(expected, "number").text);
  }
  if (storage->content != CONTENT_MEANS) return true;
  // UHI stores the variance of the entries, and a bin has that of their mean.
  for (struct bin *bin = histogram->bins; bin < histogram->bins + histogram->bin_count; bin++)
    bin->variance = bin->entries > 1 ? bin->variance / bin->entries : 0;
  return true;
}

// Whether a bin is no underflow or overflow on any axis.
static bool is_in_range(const struct histogram *histogram, size_t bin) {
  size_t positions[MOST_AXES] = {0};
  histogram_locate(histogram, bin, positions);
  for (size_t i = 0; i < histogram->axis_count; i++) {
    const struct span *span = &histogram->axes[i].spans.items[positions[i]];
    if (isinf(span->low) || isinf(span->high)) return false;
  }
  return true;
}

// Notes if no bin has finite contents or uncertainties. Under- and overflow do not count, as they are 0 even
// when all others are NaN. Nor does a profile's empty bin, which has no mean.
static void note_if_not_finite(struct histogram *histogram) {
  bool has_bins = false;
  bool has_contents = false;
  bool has_variances = histogram->content != CONTENT_COUNTS;
  for (size_t i = 0; i < histogram->bin_count && !(has_contents && has_variances); i++) {
    struct bin bin = histogram->bins[i];
    if (!is_in_range(histogram, i) || (histogram->content == CONTENT_MEANS && bin.entries == 0)) continue;
    has_bins = true;
    has_contents |= isfinite(bin.value) && isfinite(bin.entries);
    has_variances |= isfinite(bin.variance);
  }
  if (has_bins && !has_variances) histogram->not_finite = "uncertainties";
  if (has_bins && !has_contents) histogram->not_finite = "contents";
}

static bool read_histogram(const json_t *object, struct histogram *histogram, struct error *error) {
  if (field_count(object, "uhi_schema") > NEWEST_SCHEMA)
    return error_set(error, "its uhi_schema is newer than %d, the newest that gputally reads", NEWEST_SCHEMA);
  FIELD_EACH (axis, object, "axes") {
    if (axis_index == MOST_AXES) return error_set(error, "it has more than %d axes", MOST_AXES);
    if (!read_axis(axis, &histogram->axes[histogram->axis_count++]))
      return error_set(error, "its axis %zu is of an unknown type, or lacks rising edges", axis_index + 1);
  }
  if (!histogram_make_bins(histogram))
    return error_set(error, "it has more than %s", text_count(MOST_BINS, "bin").text);
  if (!read_storage(json_object_get(object, "storage"), histogram, error)) return false;
  note_if_not_finite(histogram);
  return true;
}

static bool is_histogram(const json_t *value) {
  return json_is_array(json_object_get(value, "axes")) && json_is_object(json_object_get(value, "storage"));
}

static bool holds_histogram(json_t *value) {
  if (is_histogram(value)) return true;
  for (size_t i = 0; i < json_array_size(value); i++)
    if (holds_histogram(json_array_get(value, i))) return true;
  const char *key;
  json_t *member;
  json_object_foreach(value, key, member) {
    if (holds_histogram(member)) return true;
  }
  return false;
}

static bool read_value(json_t *value, const char *name, struct histograms *histograms, struct error *error);

static bool read_member(json_t *value, const char *name, const char *key, struct histograms *histograms,
                        struct error *error) {
  char *path = json_text_path(name, key);
  bool good = read_value(value, path, histograms, error);
  free(path);
  return good;
}

// Adds the histograms under a JSON value, and the rest as text. Each member of an object gets a name of its
// own, so that `ignore` can single it out.
static bool read_value(json_t *value, const char *name, struct histograms *histograms, struct error *error) {
  if (is_histogram(value)) {
    struct histogram *histogram = LIST_ADD(histograms->all);
    struct error cause;
    histogram->name = text_copy(name);
    if (read_histogram(value, histogram, &cause)) return true;
    if (!*name) return error_set(error, "%s", cause.message);
    return error_set(error, "%s: %s", name, cause.message);
  }
  if (!json_object_size(value) && !holds_histogram(value)) {
    json_text_add(histograms, name, value);
    return true;
  }
  const char *key;
  json_t *member;
  json_object_foreach(value, key, member) {
    if (!read_member(member, name, key, histograms, error)) return false;
  }
  bool good = true;
  for (size_t i = 0; good && i < json_array_size(value); i++) {
    char *index = text_format("%zu", i);
    good = read_member(json_array_get(value, i), name, index, histograms, error);
    free(index);
  }
  return good;
}

bool uhi_read(const char *text, struct histograms *histograms, struct error *error) {
  char *quoted = with_specials_quoted(text);
  json_error_t syntax_error;
  json_t *root = json_loads(quoted, JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &syntax_error);
  free(quoted);
  if (!root && json_error_code(&syntax_error) == json_error_stack_overflow)
    return error_set(error, "line %d is nested over %d levels deep", syntax_error.line,
                     JSON_PARSER_MAX_DEPTH);
  if (!root) return error_set(error, "line %d is not valid JSON: %s", syntax_error.line, syntax_error.text);
  bool good = read_value(root, "", histograms, error);
  json_decref(root);
  return good;
}
