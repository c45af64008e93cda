# Instruments `target` with the sanitizers in HITHER_SANITIZE, if there are any. -O1 with line
# tables alone builds in half the time, and reports lose nothing.
function(hither_sanitize target)
  if(HITHER_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${HITHER_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
      -U_FORTIFY_SOURCE -O1 -g1)
    target_link_options(${target} PRIVATE -fsanitize=${HITHER_SANITIZE})
  endif()
endfunction()
