# The same course through conda or micromamba. The list of packages is in pyproject.toml alone.
name: kernel-review
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - pip
  - pip:
      - -e .[test]
