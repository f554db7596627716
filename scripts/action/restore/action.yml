name: cachepipe restore
description: Restores a cache. Takes the place of actions/cache/restore
inputs:
  path:
    description: Files, directories and patterns to cache, one a line. Leave out both this and key to cache what the project needs
  key:
    description: The name of the cache, taken literally
  restore-keys:
    description: Prefixes of other keys to try after a miss, one a line
  fail-on-cache-miss:
    description: Fail the step if nothing is found
    default: 'false'
  lookup-only:
    description: Only look the cache up, and download nothing
    default: 'false'
  enableCrossOsArchive:
    description: Has no effect, since cachepipe runs only on Linux
    default: 'false'
  store:
    description: Where caches are kept, such as s3://bucket/prefix. By default CACHEPIPE_STORE, or else GitHub's own cache
  sources:
    description: Directories of sources, one a line, whose times are set so that a build redoes exactly what changed
  reuse-outputs:
    description: Without key and path, true also caches build directories and installed trees, and trusts the build to see what is stale
  ccache:
    description: Without key and path, true turns ccache on for the later steps, and carries its cache
  variant:
    description: Without key and path, what sets this job's build outputs apart. By default the workflow, the job and its matrix values
  matrix:
    description: The matrix values for the default variant. There is no need to set it
    default: ${{ toJSON(matrix) }}
  sign-key:
    description: An Ed25519 private key to sign with, as PEM or the name of a file
  trust:
    description: Public keys, as PEM or the names of files. Only what one of them signed is restored
  encrypt-key:
    description: age identities that encrypt the caches, as text or the name of a file. An empty one, as from a withheld secret, saves nothing
    default: none
  download-url:
    description: Where to fetch cachepipe and SHA256SUMS if it is not on PATH. By default this action's own release
  sha256:
    description: The digests that a downloaded cachepipe may have, one a line. By default the one in SHA256SUMS
outputs:
  cache-hit:
    description: true for the exact key, false for another one, and unset after a miss. Without key and path, true only if the work can be skipped
  cache-primary-key:
    description: The key that was asked for
  cache-matched-key:
    description: The key that was found
runs:
  using: node24
  main: ../main.js
