# The warnings that all code is held to, tests included.

add_compile_options(
  -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla -Wpointer-arith -Wwrite-strings
  -Wimplicit-fallthrough
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes;-Wold-style-definition>"
  "$<$<C_COMPILER_ID:GNU>:-Wduplicated-cond>"
  "$<$<BOOL:${HITHER_WERROR}>:-Werror>")
