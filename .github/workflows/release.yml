name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: debian:12
      # The tests mount /proc in an empty root folder.
      options: --privileged
    steps:
      - name: Install git
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends ca-certificates git
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/package --test
      - name: Check that the tag is the version
        run: ls "build/tally-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            build/tally-*.tar.gz
            build/tally_*.deb
            build/tally-*.rpm
            build/SHA256SUMS

  publish:
    needs: package
    runs-on: ubuntu-latest
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - name: Attach the packages to the tag's release
        run: |
          gh release view "$GITHUB_REF_NAME" >/dev/null ||
            gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md."
          gh release upload "$GITHUB_REF_NAME" --clobber ./*
