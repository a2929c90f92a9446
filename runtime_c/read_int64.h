#pragma once
#include "flash.h"

static int64_t read_int64(const int64_t *address)
{
    int64_t value;
    (void)memcpy_P(&value, address, sizeof value);
    return value;
}
