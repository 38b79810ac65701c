// Reads C++ symbols without a demangler.
#pragma once

// "a::b" from _ZN1a1bIiEEvPf, or else a copy of the symbol. It is released with free().
char *mangled_qualified_name(const char *symbol);
