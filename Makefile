# make             build/cachepipe, optimised and hardened
# make check       the tests; lint, the linters; bench, the benchmark (BENCH='--help')
# make install     and uninstall, under $(DESTDIR)$(PREFIX)
# make static      one file that needs no library, in build/static/ARCH; ARCH=aarch64 or x86_64 cross-compiles
# make dist        a source archive in build/; deb, a Debian package
#
# BUILD=DIR builds elsewhere. SANITIZE=address (with UBSan) or thread builds in build/address or
# build/thread. WERROR=1 makes warnings errors. CC, CFLAGS, CPPFLAGS and LDFLAGS are the caller's.

VERSION := 2.0.0

BUILD ?= build$(if $(SANITIZE),/$(SANITIZE))
PREFIX ?= /usr/local
PKG_CONFIG ?= pkg-config
CFLAGS ?= $(if $(SANITIZE),-O1,-O2) -g

PACKAGES := libzstd libarchive libcurl libcrypto expat jansson yaml-0.1 zlib
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wvla $(if $(WERROR),-Werror)
HARDENING := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection

# As shared libraries, GCC's ASan and UBSan cannot both report to a file, which the tests rely on.
STATIC_RUNTIMES = $(if $(findstring clang,$(shell $(CC) --version)),,-static-libasan -static-libubsan)
SANITIZE_address = -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer $(STATIC_RUNTIMES)
SANITIZE_thread = -fsanitize=thread
SANITIZER := $(if $(SANITIZE),$(or $(SANITIZE_$(SANITIZE)),$(error SANITIZE is address or thread)))

ALL_CPPFLAGS := -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DCACHEPIPE_VERSION='"$(VERSION)"' \
	-Iinclude -Isrc $(shell $(PKG_CONFIG) --silence-errors --cflags $(PACKAGES)) $(CPPFLAGS)
ALL_CFLAGS := -pthread -fPIE $(WARNINGS) $(or $(SANITIZER),$(HARDENING)) $(CFLAGS)
ALL_LDFLAGS := -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)
# libcurl is loaded when it is needed, so it must not be linked.
LIBS := $(shell $(PKG_CONFIG) --silence-errors --libs $(filter-out libcurl,$(PACKAGES))) -lm -ldl

# `make static` comes back here with STATIC naming the libraries that it has built.
ifeq ($(origin STATIC),command line)
ALL_CPPFLAGS += -DCACHEPIPE_STATIC
ALL_CFLAGS += -ffunction-sections -fdata-sections
ALL_LDFLAGS += -s -Wl,--gc-sections
LIBS := $(STATIC)/lib/mimalloc.o $(shell $(PKG_CONFIG) --static --libs $(PACKAGES))
endif

OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(sort $(shell find src -name '*.c')))
MAIN := $(BUILD)/src/cli/main.o
LIBRARY := $(BUILD)/libcachepipe.a
COMPLETIONS := $(addprefix $(BUILD)/completions/,bash zsh fish)
MANUALS := $(wildcard man/*.[1-8])
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*/*.c))

# A helper that wraps the C library's functions is a library for LD_PRELOAD; any other is a program.
helpers = $(foreach c,$(wildcard $1/*.c),$(BUILD)/$(c:.c=)$(if $(findstring RTLD_NEXT,$(file <$c)),.so))

.DELETE_ON_ERROR:
.PHONY: all libraries test-programs bench-programs check lint bench install uninstall static dist deb clean

all: $(BUILD)/cachepipe

libraries:
	@$(PKG_CONFIG) --print-errors --exists $(PACKAGES) || { echo 'Run scripts/setup build' >&2; false; }

$(BUILD)/cachepipe: $(MAIN) $(LIBRARY)
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

$(LIBRARY): $(filter-out $(MAIN),$(OBJECTS))
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/src/%.o: src/%.c | libraries
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -Wconversion -MMD -MP -c -o $@ $<

$(BUILD)/src/project/presets.o: src/project/presets.yml
$(BUILD)/src/cli/options/help.o $(BUILD)/src/http/exchange.o: Makefile # For VERSION.

$(COMPLETIONS): $(BUILD)/cachepipe
	@mkdir -p $(@D)
	$< completions $(@F) >$@

# Tests and benchmarks

# A test stands between the program and each function for which it has a WRAP line or a __wrap_ function.
wrapped = $(sort $(shell sed -n 's/^WRAP.\([a-z_0-9]*\),.*/\1/p; s/.*__wrap_\([a-z_0-9]\{1,\}\).*/\1/p' $1))

$(BUILD)/tests/unit/%: tests/unit/%.c $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -Itests/unit $(ALL_CFLAGS) $(ALL_LDFLAGS) -MMD -MP -o $@ $< $(LIBRARY) $(LIBS) \
		$(patsubst %,-Xlinker --wrap=%,$(call wrapped,$<)) $(shell $(PKG_CONFIG) --cflags --libs check)

$(BUILD)/%.so: %.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE -pthread $(WARNINGS) $(CFLAGS) -shared -fPIC -o $@ $< -ldl

$(BUILD)/%: %.c $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $< $(LIBRARY) $(LIBS)

test-programs: all $(UNIT_TESTS) $(call helpers,tests/tools)

bench-programs: all $(call helpers,scripts/bench/tools)

check:
	+BUILD=$(BUILD) scripts/test

lint:
	scripts/lint $(ALL_CPPFLAGS) -Itests/unit $(WARNINGS)

bench:
	+BUILD=$(BUILD) scripts/bench/run $(BENCH)

# Shipping

# Calls $1 with the mode, source and destination of each installed file.
define each_installed
$(call $1,755,$(BUILD)/cachepipe,bin/cachepipe)
$(call $1,644,$(BUILD)/completions/bash,share/bash-completion/completions/cachepipe)
$(call $1,644,$(BUILD)/completions/zsh,$(ZSH_COMPLETIONS)/_cachepipe)
$(call $1,644,$(BUILD)/completions/fish,share/fish/vendor_completions.d/cachepipe.fish)
$(foreach page,$(MANUALS),$(call $1,644,$(page),share/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page))))
endef

ZSH_COMPLETIONS ?= share/zsh/site-functions

define install_file
install -D -m $1 $2 '$(DESTDIR)$(PREFIX)/$3'

endef

define remove_file
rm -f '$(DESTDIR)$(PREFIX)/$3'

endef

install: all $(COMPLETIONS)
	$(call each_installed,install_file)

uninstall:
	$(call each_installed,remove_file)

static: ARCH := $(shell uname -m)
static: PARTS = $(abspath $(BUILD)/static/$(ARCH)/libraries)
static:
	scripts/static/libraries $(ARCH) $(PARTS)
	PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$(PARTS)/lib/pkgconfig $(MAKE) BUILD=$(BUILD)/static/$(ARCH) \
		STATIC=$(PARTS) CC=$(PARTS)/bin/cc AR=$(ARCH)-linux-gnu-ar

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=cachepipe-$(VERSION)/ -o $(BUILD)/cachepipe-$(VERSION).tar.gz HEAD

deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(BUILD)/deb/debian/cachepipe PREFIX=/usr ZSH_COMPLETIONS=share/zsh/vendor-completions
	scripts/make-deb $(BUILD)/deb $(VERSION) $(BUILD)

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(UNIT_TESTS:=.d)
