#pragma once
#include "types.h"

/* An AVR copies plain constants to its small RAM, so tables stay in flash and are read from there.
 * Anywhere else they are ordinary arrays. */
#if defined(__AVR__)
#include <avr/pgmspace.h>
#else
#ifndef PROGMEM
#define PROGMEM
#endif
#define pgm_read_byte(address) (*(address))
#define pgm_read_word(address) (*(address))
#define pgm_read_dword(address) (*(address))
#define pgm_read_float(address) (*(address))
#define memcpy_P memcpy
#endif
