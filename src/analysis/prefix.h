/* The prefix under which a trainer has put the model. */
#pragma once

#include "model/checkpoint.h"

/* What the keys of the weights start with, up to a dot; empty if they share nothing. A guess, from names. */
struct ck_text ck_model_prefix(const struct ck_checkpoint *checkpoint);
