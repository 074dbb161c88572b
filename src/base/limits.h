/* Every limit on input. docs/guarantees.md lists them with what real checkpoints need. */
#pragma once

#include <stdint.h>

#define CK_KIB UINT64_C(1024)
#define CK_MIB (1024 * CK_KIB)
#define CK_GIB (1024 * CK_MIB)

#define CK_MAX_DIMS 32
#define CK_MAX_TENSOR_BYTES (UINT64_C(1) << 50)
#define CK_MAX_TOTAL_BYTES (UINT64_C(1) << 60)
#define CK_MAX_KEY_BYTES (64 * CK_KIB)
#define CK_MAX_KEYS 8000000U
#define CK_MAX_PIECES 64000000U

/* Files in a folder or an archive, and folders above one of them. */
#define CK_MAX_MEMBERS 16000000U
#define CK_MAX_PATH_DEPTH 128

/* One JSON document. cJSON itself stops at 1000 levels. */
#define CK_MAX_JSON_BYTES (256 * CK_MIB)
#define CK_MAX_JSON_VALUES 16000000U
#define CK_MAX_SAFETENSORS_HEADER 100000000U

/* Nesting of a pickled object, values waiting on the machine's stack, and bytes in one integer. */
#define CK_MAX_DEPTH 1000
#define CK_MAX_PICKLE_STACK 16000000U
#define CK_MAX_INTEGER_BYTES 2048U
/* Memory for the graph of one pickle. A compressed pickle also gets no more than the floor plus the ratio
 * times its stored size. Array payloads stay in the file and do not count. */
#define CK_MAX_PICKLE_MEMORY (16 * CK_GIB)
#define CK_PICKLE_MEMORY_FLOOR (64 * CK_MIB)
#define CK_PICKLE_MEMORY_RATIO 256U

/* Shared references can describe exponentially many paths. Following them may take the floor plus the ratio
 * times the pickle's opcodes, in steps. */
#define CK_EXPANSION_FLOOR 1000000U
#define CK_EXPANSION_RATIO 16U

/* A blob that objects/ decodes, and the JSON of one object. */
#define CK_MAX_OBJECT_BLOB (64 * CK_MIB)
#define CK_MAX_OBJECT_JSON (128 * CK_MIB)

/* What a zstd frame may decode to: a chunk, beyond twice its tensor's bytes; a byte entry. */
#define CK_MAX_ZSTD_CHUNK_EXCESS (16 * CK_MIB)
#define CK_MAX_ZSTD_BLOB (4 * CK_GIB)
#define CK_MAX_ZSTD_WINDOW_LOG 27
