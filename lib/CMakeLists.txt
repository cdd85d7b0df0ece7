add_library(gred_core STATIC
    boxes.c copy.c dtype.c error.c layout.c lists.c operands.c operators.c options.c overlap.c
    pairs.c pass.c plan.c problem.c recipe.c search.c view.c work.c)
target_include_directories(gred_core PUBLIC ${PROJECT_SOURCE_DIR} include)
# It holds part of the public interface. client/library/libgpureduce.map hides the rest.
set_target_properties(gred_core PROPERTIES C_VISIBILITY_PRESET default)
target_compile_options(gred_core PRIVATE -fno-semantic-interposition)
