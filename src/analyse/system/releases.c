#include "analyse/system/releases.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

// The releases, oldest first.
static const struct release {
  unsigned number;
  unsigned driver;    // the first series of drivers that has all of it
  unsigned ptx;       // its version of PTX: 84 for 8.4
  const char *cufile; // the version of libcufile that came with it, or NULL
} releases[] = {
    {8000, 375, 50, NULL},    {9000, 384, 60, NULL},    {9010, 390, 61, NULL},    {9020, 396, 62, NULL},
    {10000, 410, 63, NULL},   {10010, 418, 64, NULL},   {10020, 440, 65, NULL},   {11000, 450, 70, NULL},
    {11010, 455, 71, NULL},   {11020, 460, 72, NULL},   {11030, 465, 73, NULL},   {11040, 470, 74, "1.0"},
    {11050, 495, 75, "1.1"},  {11060, 510, 76, "1.2"},  {11070, 515, 77, "1.3"},  {11080, 520, 78, "1.4"},
    {12000, 525, 80, "1.5"},  {12010, 530, 81, "1.6"},  {12020, 535, 82, "1.7"},  {12030, 545, 83, "1.8"},
    {12040, 550, 84, "1.9"},  {12050, 555, 85, "1.10"}, {12060, 560, 85, "1.11"}, {12070, 565, 86, NULL},
    {12080, 570, 87, "1.13"}, {12090, 575, 88, "1.14"}, {13000, 580, 90, "1.15"}, {13010, 590, 91, "1.16"},
    {13020, 595, 92, "1.17"},
};
enum { NEXT_DRIVER = 600 }; // the table says nothing of this series or later ones

struct phrase release_name(unsigned release) {
  struct phrase name;
  snprintf(name.text, sizeof name.text, "%u.%u", release / 1000, release % 1000 / 10);
  return name;
}

unsigned release_read(const char *text, const char **end) {
  char *rest;
  unsigned long major = strtoul(text, &rest, 10);
  if (!isdigit((unsigned char)*text) || *rest != '.' || !isdigit((unsigned char)rest[1])) return 0;
  unsigned long minor = strtoul(rest + 1, &rest, 10);
  if (end) *end = rest;
  if (!major || major >= 100 || minor >= 100) return 0;
  return (unsigned)(major * 1000 + minor * 10);
}

unsigned release_driver(unsigned release) {
  for (size_t i = 0; i < COUNT_OF(releases); i++)
    if (releases[i].number >= release / 10 * 10) return releases[i].driver;
  return 0;
}

struct phrase release_driver_phrase(unsigned release) {
  struct phrase phrase;
  if (release_driver(release))
    snprintf(phrase.text, sizeof phrase.text, "driver %u or later", release_driver(release));
  else
    snprintf(phrase.text, sizeof phrase.text, "a driver for CUDA %.8s or later", release_name(release).text);
  return phrase;
}

unsigned release_of_driver(const char *version) {
  if (!version) return 0;
  unsigned long series = strtoul(version, NULL, 10);
  if (series >= NEXT_DRIVER) return 0;
  unsigned release = 0;
  for (size_t i = 0; i < COUNT_OF(releases) && releases[i].driver <= series; i++)
    release = releases[i].number;
  return release;
}

unsigned release_of_ptx(unsigned version) {
  for (size_t i = 0; version && i < COUNT_OF(releases); i++)
    if (releases[i].ptx >= version) return releases[i].number;
  // Beyond the table, PTX 9.n is taken to come with CUDA 13.n, as it has so far.
  if (version / 10 == 9) return 13000 + version % 10 * 10;
  return 0;
}

const char *release_cufile(unsigned release) {
  const char *version = NULL;
  for (size_t i = 0; i < COUNT_OF(releases) && releases[i].number <= release; i++)
    if (releases[i].cufile) version = releases[i].cufile;
  return version;
}

unsigned release_before(unsigned release) {
  unsigned before = releases[0].number;
  for (size_t i = 0; i < COUNT_OF(releases) && releases[i].number < release; i++) before = releases[i].number;
  return before;
}

bool release_exists(unsigned release) {
  return !release_driver(release) || release_before(release + 1) == release;
}
