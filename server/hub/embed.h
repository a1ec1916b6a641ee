// Puts a file into the executable, as the bytes from `name` up to `name_end`. For the transports.
#ifndef GS_HUB_EMBED_H
#define GS_HUB_EMBED_H

#define GS_EMBED(name, path)                                                                      \
  __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n" #name "_end:\n.popsection"); \
  extern const char(name)[] __attribute__((visibility("hidden"))),                                \
      name##_end[] __attribute__((visibility("hidden")))

#endif
