/* Keys as file names. */
#pragma once

#include "base/text.h"

#define CK_MAX_NAME 200

/* Appends a key's NAME: at most CK_MAX_NAME bytes, and another for each key. */
void ck_name_add(struct ck_buffer *out, struct ck_text key);
