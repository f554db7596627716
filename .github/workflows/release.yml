# A tag vVERSION publishes the static programs, which the action of that version downloads.
name: Release
on:
  push:
    tags: ['v[0-9]+.[0-9]+.[0-9]+']
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-24.04
    container: debian:12
    strategy:
      matrix:
        arch: [x86_64, aarch64]
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git jq
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag, the program and the action agree on the version
        run: |
          grep -Fx "VERSION := ${GITHUB_REF_NAME#v}" Makefile
          test "v$(jq -r .version scripts/action/package.json)" = "$GITHUB_REF_NAME"
      - run: scripts/setup static
      - run: RELEASE=true make -j "$(nproc)" static ARCH="$ARCH" WERROR=1
      - run: scripts/static/check "$ARCH"
      - run: |
          install -D "build/static/$ARCH/cachepipe" "release/cachepipe-linux-$ARCH"
          tar -czf "release/cachepipe-linux-$ARCH-licences.tar.gz" COPYING -C "build/static/$ARCH/libraries" licences
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: release
          if-no-files-found: error
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum cachepipe-linux-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes cachepipe-linux-* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
