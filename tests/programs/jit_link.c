// Built three ways: as an old and a new nvJitLink, and with USER as a library that needs the new one.
#include <stdio.h>

#ifdef USER
int __nvJitLinkAddData_12_4(void), __nvJitLinkComplete_12_4(void); // NOLINT(bugprone-reserved-identifier)
int use(void) { return __nvJitLinkAddData_12_4() + __nvJitLinkComplete_12_4(); }
#else
int __nvJitLinkAddData_12_1(void) { return 0; } // NOLINT(bugprone-reserved-identifier)
#endif

#ifdef NEW
int __nvJitLinkAddData_12_4(void) { return 0; }  // NOLINT(bugprone-reserved-identifier)
int __nvJitLinkComplete_12_4(void) { return 0; } // NOLINT(bugprone-reserved-identifier)
#endif

__attribute__((constructor)) static void show_that_it_ran(void) { fclose(fopen("it-ran", "w")); }
