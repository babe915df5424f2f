# make                 build/headrace and the manual pages
# make deps-http3      get what HTTP/3 needs, into build/; HTTP3=no builds without it, and HTTP3=yes insists
# make run             start a demo on 127.0.0.1:8080
# make test            unit and end-to-end tests; `make unit` and `make e2e` run one kind
# make test-sanitized  the same under AddressSanitizer and UBSan; `make test-threads` under ThreadSanitizer
# make test-interop    tests with Chromium, certbot, Prometheus, gunicorn, gRPC and other real programs
# make test-races      the cache's model test under ThreadSanitizer, for HEADRACE_SECONDS (5)
# make test-released   upgrade to and from the last release, which it builds from the history
# make test-http3      the tests of routes, filters and files once more, with clients that speak HTTP/3
# make test-without-http3  check a build that lacks HTTP/3
# make sharing         check that workers write no memory in common
# make growth          check that cost grows no faster than the work, in instructions
# make faults          make each allocation and system call fail in turn
# make soak            checked traffic amid failures and reloads, for SOAK_SECONDS (600), also sanitized
# make once            ONCE_POSTS (1000000) numbered POSTs amid failures; none may arrive twice
# make fuzz            fuzz each target for FUZZ_SECONDS (300); `make fuzz-replay` replays their corpus
# make coverage        the share of lines that the tests run; fails below 90%
# make lint            all linters; `make tidy FILES=...` runs clang-tidy on a few files
# make format          rewrite the C sources in the project's format
# make install         honours PREFIX and DESTDIR; `make uninstall` undoes it
# make deb             a Debian package, in build/; `make lint-deb` also has lintian check it
#
# Only run, test, test-*, growth, soak, once, fuzz, coverage, bench, deb, lint-deb and deps-GROUP install
# Debian packages, and they say which.

VERSION := 0.2.0

PREFIX     ?= /usr/local
SBINDIR    ?= $(PREFIX)/sbin
MANDIR     ?= $(PREFIX)/share/man
DOCDIR     ?= $(PREFIX)/share/doc/headrace
UNITDIR    ?= $(PREFIX)/lib/systemd/system
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),/etc,$(PREFIX)/etc)

SYSUSERSDIR   ?= $(PREFIX)/lib/sysusers.d
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions

# Debian's packages of pytest and Flask belong to this interpreter, whichever is first on PATH.
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g

LIBRARIES       := -lev -linih -lcares -lsystemd -lssl -lcrypto -lcrypt -lnghttp2 -ljansson -lz -lbrotlienc -lzstd -lpcre2-8 -lhiredis
LIBRARY_HEADERS := zlib.h brotli/encode.h zstd.h ev.h ini.h llhttp.h ares.h crypt.h systemd/sd-daemon.h openssl/ssl.h nghttp2/nghttp2.h jansson.h pcre2.h hiredis/hiredis.h

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings -Wstrict-prototypes \
            -Wmissing-prototypes -Wimplicit-fallthrough -Werror=implicit-function-declaration \
            $(if $(filter 1,$(WERROR)),-Werror)
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection
FORTIFY   := $(if $(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)

# Debian 12 has llhttp only as sources, and they are safe only in strict mode.
ifeq ($(shell pkg-config --exists libllhttp 2>/dev/null && echo found),found)
LLHTTP_CPPFLAGS := $(shell pkg-config --cflags libllhttp)
LIBRARIES       += $(shell pkg-config --libs libllhttp)
else
LLHTTP_CPPFLAGS := -isystem /usr/share/include/llhttp -DLLHTTP_STRICT_MODE=1
LLHTTP_FOLDER   := /usr/share/llhttp
LLHTTP_OBJECTS  := llhttp/api.o llhttp/http.o llhttp/llhttp.o
endif

# HTTP/3 takes the system's libraries if they are fit, and else those that `make deps-http3` has unpacked, which
# are linked statically. Before ngtcp2 1.4, a peer could make it abort.
HTTP3_ROOT ?= build/http3
HTTP3_FIT  := 'libngtcp2 >= 1.4' 'libnghttp3 >= 1.2'
HTTP3_OWN  := $(firstword $(wildcard $(HTTP3_ROOT)/usr/lib/*/pkgconfig))

ifneq ($(filter-out yes no,$(HTTP3)),)
$(error HTTP3 is yes or no, not $(HTTP3))
else ifeq ($(HTTP3),no)
else ifeq ($(shell pkg-config --exists $(HTTP3_FIT) 2>/dev/null && echo found),found)
HTTP3_CPPFLAGS  := -DHEADRACE_HTTP3 $(shell pkg-config --cflags $(HTTP3_FIT))
HTTP3_LIBRARIES := $(shell pkg-config --libs $(HTTP3_FIT))
else ifeq ($(shell PKG_CONFIG_PATH=$(HTTP3_OWN) pkg-config --exists $(HTTP3_FIT) 2>/dev/null && echo found),found)
HTTP3_CPPFLAGS  := -DHEADRACE_HTTP3 -isystem $(HTTP3_ROOT)/usr/include
HTTP3_LIBRARIES := $(addprefix $(dir $(HTTP3_OWN)),libngtcp2.a libnghttp3.a)
else ifeq ($(HTTP3)$(filter deps-% clean,$(MAKECMDGOALS)),yes)
$(error HTTP3=yes needs $(HTTP3_FIT). On Debian, `make deps-http3` gets them)
endif

LIBRARIES += $(HTTP3_LIBRARIES)

ifeq ($(HTTP3_LIBRARIES),)
LEFT_OUT := src/quic/% src/http3/% tests/unit/quic/% tests/unit/http3/% \
            $(shell grep -lE 'include "(quic|http3)/' tests/fuzz/*.[ch])
endif

present = $(filter-out $(LEFT_OUT),$(sort $(wildcard $1)))

LANGUAGE = -std=c11 -D_GNU_SOURCE -DHEADRACE_VERSION='"$(VERSION)"' -Isrc $(LLHTTP_CPPFLAGS) $(CPPFLAGS)
COMPILE  = $(CC) $(LANGUAGE) -pthread $(WARNINGS) $(HARDENING) $(CFLAGS)
LINK     = $(CC) -pthread $(HARDENING) $(CFLAGS) -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)

SOURCES      := $(call present,src/*/*.c)
UNIT_SOURCES := $(call present,tests/unit/*.c tests/unit/*/*.c)
C_FILES      := $(call present,src/*.c src/*/*.[ch] man/*.c tests/*/*.[ch] tests/*/*/*.[ch])
MANUALS      := $(patsubst %.in,%,$(addprefix build/,$(wildcard man/*.8 man/*.5.in)))

CORES    := $(shell nproc 2>/dev/null || echo 1)
PARALLEL  = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(CORES))

# V=1 shows whole commands.
show = $(if $(filter 1,$(V)),,@printf '  %-5s %s\n' $1 $@;)

# Writes the text $1 to the target only if it differs, so that what depends on it is rebuilt only then.
remember = @mkdir -p $(@D); text='$(subst ','\'',$1)'; \
           [ "$$text" = "$$(cat $@ 2>/dev/null)" ] || printf '%s\n' "$$text" > $@

.PHONY: all run test test-sanitized test-threads test-races test-interop test-released unit e2e sharing coverage
.PHONY: test-http3 test-without-http3 install uninstall deb lint-deb clean format lint tidy FORCE
.DELETE_ON_ERROR:
.SUFFIXES:

all: build/headrace $(MANUALS)

# Building

# Only an object whose source or headers speak of HTTP/3's macro or libraries is rebuilt when these come or go.
follow_http3 = if grep -qsE 'HEADRACE_HTTP3|<(ngtcp2|nghttp3)/' $< $$(sed -n 's/:$$//p' $(@:.o=.d)); then \
                   echo '$@: $1' >> $(@:.o=.d); \
               fi

# A daemon takes the whole archive, since nothing refers to a file that only registers itself.
whole = -Wl,--whole-archive $1 -Wl,--no-whole-archive

# $(call variant,FOLDER,FLAGS) gives FOLDER/headrace, FOLDER/libheadrace.a and FOLDER/unit.
define variant
$1/headrace: $1/obj/src/main.o $1/libheadrace.a
	$$(call show,LINK) $$(LINK) $2 -o $$@ $$(call whole,$$^) $$(LIBRARIES) $$(LDLIBS)

$1/unit: $(UNIT_SOURCES:%.c=$1/obj/%.o) $1/libheadrace.a
	$$(call show,LINK) $$(LINK) $2 -o $$@ $$^ $$(LIBRARIES) -lbrotlidec $$(LDLIBS) $$$$(pkg-config --libs check)

$1/libheadrace.a: $(SOURCES:%.c=$1/obj/%.o) $(LLHTTP_OBJECTS:%=$1/obj/%) $1/obj/sources
	$$(call show,AR) rm -f $$@ && $$(AR) rcs $$@ $$(filter %.o,$$^)

$1/obj/%.o: %.c $1/obj/flags | build/libraries-found $1/obj/http3
	@mkdir -p $$(@D)
	$$(call show,CC) $$(COMPILE) $2 $$(HTTP3_CPPFLAGS) $$(if $$(filter tests/unit/%,$$<),-Itests/unit) \
	    -MMD -MP -c -o $$@ $$<
	@$$(call follow_http3,$1/obj/http3)

$(LLHTTP_OBJECTS:%=$1/obj/%): $1/obj/llhttp/%.o: $(wildcard $(LLHTTP_FOLDER)/*.c) $1/obj/flags | build/libraries-found
	@mkdir -p $$(@D)
	$$(call show,CC) $$(COMPILE) $2 -w -c -o $$@ $(LLHTTP_FOLDER)/$$*.c

$1/obj/src/admin/admin_pages.o: src/admin/status.html

$1/obj/flags: FORCE
	$$(call remember,$$(COMPILE) $2 $$(LDFLAGS))

$1/obj/http3: FORCE
	$$(call remember,$$(HTTP3_CPPFLAGS) $$(HTTP3_LIBRARIES))

$1/obj/sources: FORCE
	$$(call remember,$$(SOURCES) $$(UNIT_SOURCES))

-include $(wildcard $1/obj/*/*.d $1/obj/*/*/*.d $1/obj/*/*/*/*.d)
endef

RELEASE  := -flto=auto $(FORTIFY)
SANITIZE := -O1 -g1 -fno-omit-frame-pointer -U_FORTIFY_SOURCE
ASAN     := $(SANITIZE) -fsanitize=address,undefined -fno-sanitize-recover=all
TSAN     := $(SANITIZE) -fsanitize=thread

$(eval $(call variant,build,$$(RELEASE)))
$(eval $(call variant,build/asan,$$(ASAN)))
$(eval $(call variant,build/tsan,$$(TSAN)))
$(eval $(call variant,build/coverage,-O0 -g0 -U_FORTIFY_SOURCE --coverage -fprofile-update=atomic))
$(eval $(call variant,build/strict,-g0 -Werror $$(FORTIFY)))

# The sanitizers' tables hold megabytes of pointers, and relocating them takes a quarter of a short run.
build/asan/headrace build/asan/unit: private LINK += -no-pie

build/libraries-found: Makefile
	@mkdir -p $(@D)
	@for header in stdio.h $(LIBRARY_HEADERS); do \
	    $(CC) $(LANGUAGE) -DPCRE2_CODE_UNIT_WIDTH=8 -E -include $$header -x c /dev/null >/dev/null 2>&1 && continue; \
	    echo "$(CC) or <$$header> is missing. On Debian, \`make deps-build\` installs these:" \
	        $$(tests/tools/install-packages --list build) >&2; \
	    exit 1; \
	done
	@touch $@

build/keyref: build/obj/man/keyref.o build/libheadrace.a
	$(call show,LINK) $(LINK) $(RELEASE) -o $@ $^ $(LIBRARIES) $(LDLIBS)

build/man/%.5: man/%.5.in build/keyref
	@mkdir -p $(@D)
	$(call show,MAN) build/keyref < $< > $@

build/man/%.8: man/%.8
	@mkdir -p $(@D)
	$(call show,MAN) cp $< $@

clean:
	rm -rf build

# Running and testing. A second make follows each installation, because the first has already looked
# for the libraries.

deps-%: FORCE
	@tests/tools/install-packages build $*

# Debian 12 has fit versions only among its backports.
HTTP3_SUITE ?= $(patsubst bookworm,bookworm-backports,$(shell . /etc/os-release && echo $$VERSION_CODENAME))

deps-http3: deps-build
	@pkg-config --exists $(HTTP3_FIT) || [ -d $(HTTP3_ROOT) ] || \
	    tests/tools/unpack-packages $(HTTP3_SUITE) $(HTTP3_ROOT) libngtcp2-dev libnghttp3-dev

# The tests' HTTP/3 client. Debian 12 has none, but Debian 13's is built for any Python 3.
deps-aioquic: deps-test
	@[ -d build/aioquic ] || $(PYTHON) -c 'import aioquic' 2>/dev/null || \
	    tests/tools/unpack-packages trixie build/aioquic python3-aioquic python3-pylsqpack

# The official decoder of exported spans, likewise.
deps-otlp: deps-test
	@[ -d build/otlp ] || $(PYTHON) -c 'import opentelemetry.proto' 2>/dev/null || \
	    tests/tools/unpack-packages trixie build/otlp python3-opentelemetry-proto

test test-sanitized test-threads coverage e2e: deps-otlp

# ngtcp2's own client. It uses the system's GnuTLS.
deps-gtlsclient: deps-build
	@[ -d build/gtlsclient ] || tests/tools/unpack-packages $(HTTP3_SUITE) build/gtlsclient \
	    ngtcp2-client libngtcp2-16 libngtcp2-crypto-gnutls8 libnghttp3-9

# Debian 12 has Valkey only among its backports. It needs the same libraries as Redis.
deps-valkey: deps-test
	@[ -d build/valkey ] || command -v valkey-server >/dev/null || \
	    tests/tools/unpack-packages $(HTTP3_SUITE) build/valkey valkey-server valkey-tools

test-interop test-threads coverage: deps-valkey

ifneq ($(HTTP3_LIBRARIES),)
test test-sanitized test-interop test-threads coverage: deps-aioquic
test-interop test-threads coverage: deps-gtlsclient
endif

run: deps-build
	@$(MAKE) $(PARALLEL) build/headrace
	@printf '\nIn another terminal, try:\n\n    curl -i http://127.0.0.1:8080/\n\nCtrl-C stops the demo.\n\n'
	@exec build/headrace -c conf/demo.ini

# The tests mostly wait, so there are more of them at once than cores. PYTEST_FLAGS='-k tunnel' chooses.
PYTEST = $(PYTHON) -m pytest -q -n $$(($(CORES) < 4 ? $(CORES) * 3 : 12)) $(PYTEST_FLAGS)

# Keeps a command from every public certificate authority. pytest does that for itself.
ISOLATED = $(PYTHON) -IB tests/harness/isolation.py

# $(call run_suites,PROGRAM) runs the suites side by side. Check forks for each test, and under AddressSanitizer
# each fork and its leak check cost more the longer the parent has run.
UNIT_SUITES := $(sort $(patsubst tests/unit/%/,%,$(filter tests/unit/%/,$(dir $(UNIT_SOURCES)))))
run_suites   = @printf '%s\n' $(UNIT_SUITES) | \
               xargs -P$(CORES) -I@ sh -c 'report=$$(CK_RUN_SUITE=@ $1 2>&1); status=$$?; echo "$$report"; exit $$status'

test: deps-test
	@$(MAKE) $(PARALLEL) all build/unit
	$(call run_suites,build/unit)
	HEADRACE=build/headrace $(PYTEST) tests/e2e tests/tools

test-sanitized: deps-test
	@$(MAKE) $(PARALLEL) build/asan/headrace build/asan/unit
	$(call run_suites,build/asan/unit)
	HEADRACE=build/asan/headrace $(PYTEST) tests/e2e

test-interop: deps-test deps-interop
	@$(MAKE) $(PARALLEL) all build/asan/headrace
	HEADRACE=build/headrace $(PYTEST) tests/interop
	HEADRACE=build/asan/headrace $(PYTEST) tests/interop

OVER_HTTP3 := $(addprefix tests/e2e/,routing filters static auth/test_addresses.py auth/test_forward_auth.py \
                $(foreach name,crowds hoarding model privacy,cache/test_$(name).py))

test-http3: deps-http3 deps-aioquic
	@$(MAKE) $(PARALLEL) HTTP3=yes build/asan/headrace
	HTTP3=yes HEADRACE=build/asan/headrace $(PYTEST) --over-http3 $(OVER_HTTP3)

# With the objects that `make lint` has compiled.
test-without-http3: deps-test
	@$(MAKE) $(PARALLEL) HTTP3=no build/strict/headrace
	HEADRACE=build/strict/headrace $(PYTHON) -m pytest -q $(PYTEST_FLAGS) tests/without_http3

UNDER_TSAN = TSAN_OPTIONS=suppressions=$(CURDIR)/tests/tools/tsan.supp:history_size=7 HEADRACE=build/tsan/headrace

test-threads: deps-test deps-interop
	@$(MAKE) $(PARALLEL) build/tsan/headrace
	$(UNDER_TSAN) $(PYTEST) tests/e2e tests/interop

test-races: deps-test
	@$(MAKE) $(PARALLEL) build/tsan/headrace
	$(UNDER_TSAN) $(PYTHON) -m pytest -q $(PYTEST_FLAGS) tests/e2e/cache/test_model.py

RELEASED := 66d43e9

build/released/$(RELEASED)/build/headrace:
	mkdir -p build/released/$(RELEASED)
	git archive $(RELEASED) | tar -x -C build/released/$(RELEASED)
	$(MAKE) -C build/released/$(RELEASED) build/headrace

test-released: deps-test
	@$(MAKE) $(PARALLEL) build/headrace build/released/$(RELEASED)/build/headrace
	HEADRACE=build/headrace HEADRACE_RELEASED=build/released/$(RELEASED)/build/headrace \
	    $(PYTEST) tests/e2e/daemon/test_released.py

# Under the sanitizers. CK_RUN_SUITE=base and CK_RUN_CASE=base/test_slice.c choose among the unit tests.
unit: build/asan/unit
	build/asan/unit

# TESTS=tests/e2e/tls chooses a folder or a file.
TESTS ?= tests/e2e

e2e: all
	HEADRACE=build/headrace $(PYTEST) $(TESTS)

# Shows that workers write no cache line in common: ThreadSanitizer's objects, with a runtime of our own.
WRAPPED := memcpy memmove memset pthread_mutex_lock ev_async_send trim_schedule

build/tsan/headrace-stores: tests/tools/stores.c build/tsan/obj/src/main.o build/tsan/libheadrace.a
	$(call show,LINK) $(COMPILE) -no-pie $(LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $(call whole,$^) $(LIBRARIES) $(LDLIBS)

sharing: build/tsan/headrace-stores
	HEADRACE=$< $(PYTEST) tests/sharing

coverage: deps-test deps-interop deps-coverage
	@$(MAKE) $(PARALLEL) all build/coverage/headrace build/coverage/unit
	@find build/coverage -name '*.gcda' -delete
	build/coverage/unit
	HEADRACE=build/coverage/headrace $(PYTEST) tests/e2e tests/interop
	gcovr --filter src/ --fail-under-line 90 --print-summary --html-details build/coverage/index.html \
	    build/coverage/obj/src

# Linting

LINTERS := lint-format lint-layers lint-test-imports lint-python lint-shell lint-manuals lint-warnings tidy
FILES   ?= $(C_FILES)
scripts  = $(shell grep -rlIE '^\#!.*\<($1)$$' .ci tests $(wildcard debian))
PYTHON_FILES = $(sort $(shell find tests -name '*.py') $(call scripts,python3))
NOT_TESTS    = $(foreach file,$(PYTHON_FILES),$(if $(filter test_% conftest.py,$(notdir $(file))),,$(file)))
TYPED_FILES  = $(filter-out tests/harness/% tests/interop/apps/%,$(NOT_TESTS)) \
               $(addprefix tests/harness/,certificates.py injector.py isolation.py ports.py)

.PHONY: $(LINTERS)

lint:
	@$(MAKE) $(PARALLEL) --keep-going --output-sync $(LINTERS)

format:
	clang-format -i $(FILES)

lint-format:
	@clang-format --dry-run --Werror $(FILES)

lint-layers:
	$(PYTHON) tests/tools/check_layers.py src

lint-test-imports:
	$(PYTHON) tests/tools/check_test_imports.py tests

lint-python:
	@$(PYTHON) -m flake8 $(PYTHON_FILES)
	@$(PYTHON) -m mypy $(TYPED_FILES)

lint-shell:
	shellcheck $(call scripts,sh|bash) conf/completion.bash

lint-manuals: $(MANUALS)
	mandoc -Tlint -Wwarning $^

lint-warnings: $(patsubst %.c,build/strict/obj/%.o,$(filter %.c,$(C_FILES)))

tidy:
	$(if $(filter %.c,$(FILES)),@$(MAKE) $(PARALLEL) --keep-going $(addprefix tidy/,$(filter %.c,$(FILES))))

# How far the analyzer follows each function. Its own default, 225000, takes five times as long.
TIDY_NODES ?= 40000

tidy/%: FORCE | build/libraries-found
	$(call show,TIDY) clang-tidy --quiet $* -- $(LANGUAGE) $(HTTP3_CPPFLAGS) -Itests/unit -fno-caret-diagnostics \
	    -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

# Installing

# Each is SOURCE:DESTINATION. A setting that has been edited is neither overwritten nor removed.
UNITS    := $(foreach unit,headrace.service headrace.socket,systemd/$(unit):$(UNITDIR)/$(unit))
GUIDES   := $(foreach file,$(wildcard README.md docs/* conf/examples/*.ini),$(file):$(DOCDIR)/$(file))
DATA     := $(UNITS) $(GUIDES) systemd/sysusers.conf:$(SYSUSERSDIR)/headrace.conf \
            build/man/headrace.8:$(MANDIR)/man8/headrace.8 build/man/proxy.ini.5:$(MANDIR)/man5/proxy.ini.5 \
            conf/completion.bash:$(COMPLETIONDIR)/headrace
SETTINGS := conf/proxy.ini:$(SYSCONFDIR)/headrace/proxy.ini conf/logrotate:$(SYSCONFDIR)/logrotate.d/headrace \
            conf/fail2ban.conf:$(SYSCONFDIR)/fail2ban/filter.d/headrace.conf

# $(call each,PAIRS,COMMAND) runs COMMAND with $$from and $$to set.
each = @set -e; for pair in $1; do from=$${pair%%:*} to="$(DESTDIR)$${pair\#*:}"; $2; done

install: all
	@install -v -D -m 755 build/headrace "$(DESTDIR)$(SBINDIR)/headrace"
	$(call each,$(DATA),install -v -D -m 644 $$from "$$to")
	$(call each,$(UNITS),sed -i -e 's|/usr/sbin/|$(SBINDIR)/|g' -e 's|/etc/headrace/|$(SYSCONFDIR)/headrace/|g' "$$to")
	$(call each,$(SETTINGS),[ -e "$$to" ] || [ -L "$$to" ] || install -v -D -m 644 $$from "$$to")
	$(if $(DESTDIR),,@echo 'To start the service: systemd-sysusers && systemctl enable --now headrace')

uninstall:
	@rm -fv "$(DESTDIR)$(SBINDIR)/headrace"
	$(call each,$(DATA),rm -fv "$$to")
	$(call each,$(SETTINGS),if cmp -s $$from "$$to"; then rm -v "$$to"; fi)

# dpkg-buildpackage cleans its tree and writes beside it, so it gets a copy. The profile lets it go on without
# the system's libraries for HTTP/3, as `make` does.
deb: deps-deb
	rm -rf build/deb
	mkdir -p build/deb/headrace
	cp -R Makefile README.md conf debian docs man src systemd tests build/deb/headrace
	cd build/deb/headrace && env -u MAKEFLAGS -u MAKELEVEL HTTP3_ROOT=$(abspath $(HTTP3_ROOT)) \
	    dpkg-buildpackage --build=binary --no-sign --build-profiles=pkg.headrace.any-http3
	cp build/deb/*.deb build/
	@echo "To install it: sudo apt install ./build/$$(basename build/deb/headrace_*.deb)"

lint-deb: deb
	@tests/tools/install-packages lint-deb
	lintian --fail-on error build/deb/*.changes

-include tests/bench/bench.mk
-include tests/growth/growth.mk
-include tests/soak/soak.mk
-include tests/once/once.mk
-include tests/fuzz/fuzz.mk
-include tests/faults/faults.mk
