/* Marks the parts of a program that `tally stat` and `tally gate` are to count apart.
 *
 *     tally_region_begin("parse");
 *     parse(input);
 *     tally_region_end();
 *
 * Regions nest, belong to one thread, and leave out the cost of these calls. Regions of one name add up; a name has at
 * most 255 bytes. Outside Tally each call is a no-op instruction, so they can stay in a release build. Needs GCC or
 * Clang, and C89 or C++. On other compilers and architectures the calls do nothing at all.
 */
#ifndef TALLY_REGION_H
#define TALLY_REGION_H

/* Macros, so that an unoptimised build adds no instructions of its own. The clobber keeps the compiler from moving
 * loads and stores across a marker. */
#if defined(__GNUC__) && defined(__x86_64__)
#define tally_region_begin(name)                                                                        \
  __asm__ __volatile__("{movq %0, %%rax|mov rax, %0}\n\t.byte 0x0f, 0x1f, 0x80, 0x60, 0xbe, 0x11, 0x7a" \
                       :                                                                                \
                       : "r"(&(name)[0])                                                                \
                       : "rax", "memory")
#define tally_region_end() __asm__ __volatile__(".byte 0x0f, 0x1f, 0x80, 0xd0, 0xe4, 0x11, 0x7a" : : : "memory")
#elif defined(__GNUC__) && defined(__aarch64__)
#define tally_region_begin(name) \
  __asm__ __volatile__("mov x0, %0\n\t.inst 0xcac0a41f" : : "r"(&(name)[0]) : "x0", "memory")
#define tally_region_end() __asm__ __volatile__(".inst 0xcac0a81f" : : : "memory")
#else
#define tally_region_begin(name) ((void)(name))
#define tally_region_end() ((void)0)
#endif

#endif
