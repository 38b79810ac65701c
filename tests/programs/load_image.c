// Stands for a library that loads GPU code, under the name that a test gives it.
//
// It holds the file that IMAGE names, and the text TRACE, as a library of NVIDIA's that is linked into it
// would.
int cuModuleLoadData(void **module, const void *image);

#ifndef IMAGE
#define IMAGE "/dev/null"
#endif
extern const char own_image[];
__asm__(".section .nv_fatbin, \"a\"\n.balign 16\nown_image: .incbin \"" IMAGE "\"\n.byte 0\n.text");

#ifdef TRACE
const char trace[] = TRACE;
#endif

// Without an image, it loads its own.
int load_image(void **module, const void *image) {
  return cuModuleLoadData(module, image ? image : own_image) != 0;
}
