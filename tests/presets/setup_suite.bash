# shellcheck source=tests/cli/setup_suite.bash
source "${BASH_SOURCE[0]%/*}/../cli/setup_suite.bash"
