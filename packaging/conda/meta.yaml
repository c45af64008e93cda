# conda build -c conda-forge --override-channels packaging/conda
{% set version = load_file_regex(load_file="CMakeLists.txt",
                                 regex_pattern="project\(hither VERSION ([0-9.]+)").group(1) %}

package:
  name: hither
  version: {{ version }}

source:
  git_url: ../..

build:
  number: 0
  skip: true  # [not linux]
  script:
    - cmake -S . -B build ${CMAKE_ARGS} -DCMAKE_INSTALL_PREFIX="${PREFIX}"
    - cmake --build build --parallel "${CPU_COUNT}" --target hither manual
    - cmake --install build

requirements:
  build:
    - {{ compiler('c') }}
    - {{ stdlib('c') }}
    - cmake
    - make
  host:
    - jansson
    - libarchive
    - xxhash
    - zlib

test:
  commands:
    - hither --version
    - hither run -- test -f "${PREFIX}/share/man/man1/hither.1"
    - mkdir folder && hither pack folder

about:
  summary: Make a job on shared storage run as if its data were local
  license: MIT
  license_file: LICENSE
