/* Every limit on input. docs/guarantees.md lists them with what real checkpoints need. */
#pragma once

#include <stdint.h>

#define CK_KIB UINT64_C(1024)
#define CK_MIB (1024 * CK_KIB)
#define CK_GIB (1024 * CK_MIB)

/* The dimensions of one tensor. */
#define CK_MAX_DIMS 32
/* The bytes of one tensor. */
#define CK_MAX_TENSOR_BYTES (UINT64_C(1) << 50)
/* The bytes of all tensors together, and of one zip entry or decompressed gzip. */
#define CK_MAX_TOTAL_BYTES (UINT64_C(1) << 60)
/* The length of one key. */
#define CK_MAX_KEY_BYTES (64 * CK_KIB)
/* The keys of one checkpoint. */
#define CK_MAX_KEYS 8000000U
/* The pieces of all tensors together. */
#define CK_MAX_PIECES 64000000U
/* The ranks of a DeepSpeed save, and the entries in its optimizer's state of one group. */
#define CK_MAX_ZERO_RANKS 1000000U
#define CK_MAX_ZERO_STATES 32U
/* The shards of one ShardedTensor on one rank. */
#define CK_MAX_LOCAL_SHARDS 65536U

/* The members of one folder or archive. */
#define CK_MAX_MEMBERS 16000000U
/* The folders in a member's path. */
#define CK_MAX_PATH_DEPTH 128
/* The archives within one another, inside the source. */
#define CK_MAX_NESTED_ARCHIVES 3U
/* Memory to list what an archive's links to folders hold. A few such links can make a tree of any size. */
#define CK_MAX_LINKED_LISTING (256 * CK_MIB)
/* The bytes of one tar member's pax attributes. */
#define CK_MAX_PAX_BYTES (64 * CK_MIB)

/* What the search for weights that are not shown may cost: the files that it reads, the folders that it
 * lists, their members in all, and the members of one. These refuse nothing; a warning names what lies beyond
 * them. */
#define CK_MAX_SURVEYED_FILES 64U
#define CK_MAX_SURVEYED_FOLDERS 64U
#define CK_MAX_SURVEYED_MEMBERS 2048U
#define CK_MAX_SURVEYED_CHILDREN 512U
/* The files and folders beside a checkpoint that verify or history opens. */
#define CK_MAX_VERIFIED_BESIDE 1000000U

/* The bytes and the values of one JSON document. cJSON itself stops at 1000 levels of nesting. */
#define CK_MAX_JSON_BYTES (256 * CK_MIB)
#define CK_MAX_JSON_VALUES 16000000U
/* The bytes of a safetensors file's header. */
#define CK_MAX_SAFETENSORS_HEADER 100000000U
/* The bytes of a GGUF file's header, its tensors and entries together, and the arrays within one another. */
#define CK_MAX_GGUF_HEADER (256 * CK_MIB)
#define CK_MAX_GGUF_NAMES 1000000U
#define CK_MAX_GGUF_DEPTH 100
/* The parts that the split GGUF models in one folder have by their names. */
#define CK_MAX_GGUF_PARTS 65535U
/* The bytes of an .npy file's header. */
#define CK_MAX_NPY_HEADER CK_MIB

/* The levels of nesting in a pickled object. */
#define CK_MAX_DEPTH 1000
/* The values on the pickle machine's stack. */
#define CK_MAX_PICKLE_STACK 16000000U
/* The bytes of one pickled integer. */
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

/* The bytes of a blob that objects/ decodes. */
#define CK_MAX_OBJECT_BLOB (64 * CK_MIB)
/* The bytes of JSON for one object. */
#define CK_MAX_OBJECT_JSON (128 * CK_MIB)

/* A zstd-compressed chunk may decode to twice the bytes of its elements, plus this many. */
#define CK_MAX_ZSTD_CHUNK_EXCESS (16 * CK_MIB)
/* The bytes that a zstd-compressed byte entry may decode to. */
#define CK_MAX_ZSTD_BLOB (4 * CK_GIB)
/* The base-2 logarithm of the largest window that a zstd frame may ask for. */
#define CK_MAX_ZSTD_WINDOW_LOG 27

/* The bytes of an OCDBT manifest or node, stored or decoded, and the memory to read one whole tree. */
#define CK_MAX_OCDBT_NODE (256 * CK_MIB)
#define CK_MAX_OCDBT_MEMORY (2 * CK_GIB)
/* The inner chunks of one shard of a zarr array. */
#define CK_MAX_ZARR_INNER_CHUNKS 1000000U
/* The chunks of one checkpoint's zarr arrays that were left out for being all zeros. */
#define CK_MAX_ZARR_ZERO_CHUNKS 4000000U

/* The bytes of a YAML file, its values with every alias expanded, and their nesting. */
#define CK_MAX_YAML_BYTES (16 * CK_MIB)
#define CK_MAX_YAML_VALUES 1000000U
#define CK_MAX_YAML_DEPTH 100
/* The bytes of a SentencePiece model. */
#define CK_MAX_SENTENCEPIECE_BYTES (32 * CK_MIB)
/* A size that a model's settings give, such as that of its vocabulary. */
#define CK_MAX_SETTING_COUNT 1000000000U
/* The settings of a model that lie side by side. Megatron-LM has about 900. */
#define CK_MAX_SETTINGS 10000U

/* The bytes of a file of rules, and of one line. */
#define CK_MAX_RULE_BYTES CK_MIB
#define CK_MAX_RULE_LINE 4096U
/* The placeholders of one rule, the conditions within one another, and the stages of a file. */
#define CK_MAX_PLACEHOLDERS 8
#define CK_MAX_RULE_DEPTH 32
#define CK_MAX_RULE_STAGES 32
/* The values that placeholders may try in order to match one key. */
#define CK_MAX_MATCH_TRIES 1000000U
/* How many more tensors rules may make than they are given. */
#define CK_MAX_RULE_RESULTS 1000000U
/* The bytes of all the keys that rules make, in all stages. */
#define CK_MAX_RULE_KEY_BYTES CK_GIB
/* The steps to apply rules: the keys of each stage times its statements, the values that placeholders try,
 * and some for each piece that is made. */
#define CK_MAX_RULE_WORK 1000000000U
/* The pieces that one rule makes on the way, and those that all of them keep. */
#define CK_MAX_DRAFT_PIECES 8000000U
/* How many computed tensors may lie one behind another. */
#define CK_MAX_COMPUTED_DEPTH 8

/* The elements of one factor of a LoRA, which is kept in memory as float32. */
#define CK_MAX_FACTOR_ELEMENTS (256 * CK_MIB)
/* The bytes of a regular expression in an adapter's config, its repetitions and anchors, and how often its
 * repetitions may copy a part of it. */
#define CK_MAX_PATTERN_BYTES 1024U
#define CK_MAX_PATTERN_OPERATORS 24U
#define CK_MAX_PATTERN_COPIES 256U
/* An adapter's patterns times its modules, counting a pattern that is more than a name a hundred times. */
#define CK_MAX_PATTERN_WORK 1000000000U
/* The sizes of block that a quantized model's config may name. */
#define CK_MAX_BLOCK_SIZES 1024U

/* The headers of a server's reply, and a reply that is not a file, such as a page of a listing. */
#define CK_MAX_REPLY_HEADERS 262144U
#define CK_MAX_REPLY_BYTES (64 * CK_MIB)
/* The pages and the entries of one remote listing. */
#define CK_MAX_LISTING_PAGES 2000U
#define CK_MAX_REMOTE_ENTRIES 1000000U
/* The names and hashes in a listing of the Hub. */
#define CK_MAX_HUB_LISTING (256 * CK_MIB)
/* The redirects of one request. */
#define CK_MAX_REDIRECTS 10U
/* A file from a server that ignores ranges, and so sends all of it for each. */
#define CK_MAX_UNRANGED_BYTES (4 * CK_MIB)
/* The connections that the option may ask for, and the least memory. */
#define CK_MAX_CONNECTIONS 512
#define CK_LEAST_FETCH_MEMORY (4 * CK_MIB)
/* A page of S3's XML, whose tree takes many times as much memory, and the memory for all pages' entries. */
#define CK_MAX_XML_BYTES (8 * CK_MIB)
#define CK_MAX_LISTING_MEMORY (512 * CK_MIB)
/* A file of AWS's settings or credentials. */
#define CK_MAX_AWS_FILE_BYTES (16 * CK_MIB)
/* The time and the output of a credential_process. */
#define CK_MAX_COMMAND_SECONDS 120
#define CK_MAX_COMMAND_OUTPUT CK_MIB
