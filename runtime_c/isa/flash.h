#pragma once
#include "types.h"

/* An AVR copies plain constants to its small RAM, so tables stay in flash and are read from there.
 * Anywhere else they are ordinary arrays. */
#if defined(__AVR__)
#include <avr/pgmspace.h>
#endif
#ifndef PROGMEM
#define PROGMEM
#endif

#if !defined(__AVR__)
#define pgm_read_byte(address) (*(address))
#endif

#if !defined(__AVR__)
#define pgm_read_word(address) (*(address))
#endif

#if !defined(__AVR__)
#define pgm_read_dword(address) (*(address))
#endif

#if !defined(__AVR__)
#define pgm_read_float(address) (*(address))
#endif

#if !defined(__AVR__)
#define memcpy_P memcpy
#endif

static int64_t read_int64(const int64_t *address)
{
    int64_t value;
    (void)memcpy_P(&value, address, sizeof value);
    return value;
}
