// Takes libFuzzer's place in a build without it: the same arguments, and seeded changes, but no guidance by
// coverage. The input that failed is left in the file "last".
//
// usage: fuzz_readers -seed=N -runs=N FOLDER
#include "../support/support.h"
#include "base/words.h"
#include "readers.h"

#include <string.h>
#include <unistd.h>

enum { ROOM = 1 << 18, SECONDS_FOR_AN_INPUT = 120, MOST_CHANGES = 4, LONGEST_PIECE = 64 };

static uint64_t seed;

static size_t insert(uint8_t *data, size_t bytes, size_t room, size_t at, const void *piece, size_t length) {
  uint8_t copy[LONGEST_PIECE];
  if (bytes + length > room) return bytes;
  memcpy(copy, piece, length);
  memmove(data + at + length, data + at, bytes - at);
  memcpy(data + at, copy, length);
  return bytes + length;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t room) {
  static const char *const words[] = {"\n",
                                      "\r",
                                      "\t",
                                      " ",
                                      ",",
                                      ";",
                                      "\"",
                                      "\\",
                                      "-",
                                      ".",
                                      "0",
                                      "9",
                                      "*",
                                      "[",
                                      "]",
                                      "e308",
                                      "18446744073709551615",
                                      "\xC2\xA0",
                                      "\xE2\x80",
                                      "\xFF\xFF\xFF\xFF"};
  if (!bytes) return insert(data, bytes, room, 0, "0", 1);
  size_t at = random_below(&seed, bytes), rest = bytes - at;
  size_t length = 1 + random_below(&seed, rest < LONGEST_PIECE ? rest : LONGEST_PIECE);
  const char *word = words[random_below(&seed, COUNT_OF(words))];
  switch (random_below(&seed, 8)) {
  case 0: memmove(data + at, data + at + length, rest - length); return bytes - length;
  case 1: return insert(data, bytes, room, random_below(&seed, bytes), data + at, length);
  case 2:
  case 3: return insert(data, bytes, room, at, word, strlen(word));
  case 4: data[at] ^= (uint8_t)(1 << random_below(&seed, 8)); return bytes;
  case 5: data[at] = (uint8_t)random_below(&seed, 256); return bytes;
  case 6: data[at] = data[random_below(&seed, bytes)]; return bytes;
  default: return random_below(&seed, 4) ? bytes : at;
  }
}

static size_t load(const char *path, uint8_t *data) {
  FILE *file = fopen(path, "rb");
  require(file);
  size_t bytes = fread(data, 1, ROOM, file);
  fclose(file);
  return bytes;
}

// A block of just the input's size lets ASan see a read past its end.
static void try_input(const uint8_t *data, size_t bytes) {
  save("last", (struct input){data, bytes});
  alarm(SECONDS_FOR_AN_INPUT);
  uint8_t *exact = memcpy(memory_zeroed(bytes), data, bytes);
  LLVMFuzzerTestOneInput(exact, bytes);
  free(exact);
}

int main(int argc, char **argv) {
  require(argc == 4 && !strncmp(argv[1], "-seed=", 6) && !strncmp(argv[2], "-runs=", 6));
  seed = strtoull(argv[1] + 6, NULL, 10);
  size_t runs = strtoull(argv[2] + 6, NULL, 10);
  struct words samples = {0};
  words_glob(&samples, argv[3], "*");
  require(samples.count && !LLVMFuzzerInitialize(&argc, &argv));
  uint8_t *data = memory_zeroed(ROOM);
  for (size_t run = 0; run < runs; run++) {
    size_t bytes = load(samples.items[run % samples.count], data);
    size_t changes = run < samples.count ? 0 : 1 + random_below(&seed, MOST_CHANGES);
    while (changes--)
      bytes = LLVMFuzzerCustomMutator(data, bytes, ROOM, (unsigned)random_below(&seed, 1u << 31));
    try_input(data, bytes);
  }
  fprintf(stderr, "Done %zu runs\n", runs);
  free(data);
  words_free(&samples);
}
