add_library(ckptfs_library SHARED checkpoint.c error.c view.c)
target_include_directories(ckptfs_library PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ckptfs_library PRIVATE ckptfs_core)
# Never unloaded: threads that have used it may run its destructors later.
target_link_options(ckptfs_library PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
# The soname follows the header, not the project's version.
set_target_properties(ckptfs_library PROPERTIES
                      OUTPUT_NAME ckptfs VERSION 1.0.0 SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
