# Update the model from the text that it has not yet learned, and publish it if it passes the gates.
#
# state/N holds a checkpoint and the list of files that it was trained on. An update is built in
# work/next and atomically renamed to state/N+1, so the two stay consistent after any failure.

W2V = w2v
TEXT = text
PREPARE = tokenize
TRAIN_FLAGS = -cbow 0 -size 100 -threads 8
QUESTIONS = questions.txt
MIN_ACCURACY = 0.25
TESTS = --analogies "$(QUESTIONS)" --min-accuracy $(MIN_ACCURACY)
TOLERANCE =
MIN_OVERLAP_RATIO =
ALIGN_FLAGS =
LIVE = vectors.bin
PHRASES = phrases.tsv

# These tests need the output weights, which only a checkpoint has. The others read vector files.
NEEDS_CHECKPOINT := $(filter --predict --next-item --next-item=%,$(TESTS))
NO_BASELINE_WARNING = warning: $(LIVE) has no checkpoint, so this run is not compared with it

# The control model differs from the new one only in its seed. This filter reads the summary of
# their alignment, and prints MIN_OVERLAP_RATIO times their neighbor overlap.
CONTROL_SEED = 982451653
SCALE_OVERLAP = LC_ALL=C awk '$$1 == "neighbour_overlap" { print $$2 * $(MIN_OVERLAP_RATIO) }'

# The column that PREPARE reads, if the text is a table.
FIELD := $(shell printf '%s\n' $(subst =, ,$(PREPARE)) | sed -nE '/^--(field|key)$$/{n;p;q}')

SHELL = bash
.SHELLFLAGS = -euo pipefail -c
.ONESHELL:
.PHONY: $(LIVE)

$(LIVE):
	@export LC_ALL=C
	mkdir -p work state/0
	exec 9> work/lock
	flock -n 9 || exit 75
	generation=$$(ls state | grep -x '[0-9]*' | sort -n | tail -n 1)
	current_state=state/$$generation next_state=work/next
	$(functions)
	publish_state $$current_state
	rm -rf $$next_state work/new
	mkdir $$next_state work/new
	copy_new_text
	[ -n "$$(ls work/new)" ] || exit 0
	train_model
	check_gates
	sync $$next_state/* $$next_state
	mv $$next_state state/$$((generation + 1))
	sync state
	publish_state state/$$((generation + 1))
	rm -rf work/new

define functions
# Files are identified by content, not by name or mtime. Each row of learnt.tsv has a file's
# SHA-256, its size, the checksum of its first kilobyte, and its name.
copy_new_text() {
    if [ $$generation = 0 ]; then
        touch $$next_state/learnt.tsv
    else
        cp $$current_state/learnt.tsv $$next_state
    fi
    local -A known_digests
    while read -r digest _; do known_digests[$$digest]=yes; done < $$next_state/learnt.tsv
    find -L "$(TEXT)/" -mindepth 1 \( -name '.*' -o -name _temporary -o -name '_committed_*' \
        -o -name '_started_*' -o -name _SUCCESS -o -name '_*metadata' \) -prune \
        -o ! -type d -size +0c -exec sha256sum --zero {} + | sort -z -k 2 > work/files
    file_count=0
    while IFS= read -r -d '' entry; do
        if [ -z "$${known_digests[$${entry:0:64}]-}" ]; then
            printf -v output_directory work/new/%09d $$((++file_count))
            copy_new_content "$${entry:66}" $$output_directory $${entry:0:64}
        fi
    done < work/files
}

# Arguments: the input file, the output directory and the input file's SHA-256.
# The file may still be changing, so a copy is hashed and trained on. If a learned file is a prefix
# of it, as when a log grows, only the remainder is kept. A gzipped file is decompressed first, and
# the digest of its compressed form is recorded too.
copy_new_content() {
    if [[ $$1 = *.gz ]]; then gzip -dcf; else cat; fi < "$$1" > work/copy
    path=$${1#"$(TEXT)/"} && path=$${path%.gz}
    printf -v name %q "$$1"
    digest=$$(sha256sum < work/copy) size=$$(wc -c < work/copy)
    head_checksum=$$(head -c 1024 work/copy | cksum)
    name=$$name head_checksum=$$head_checksum awk -F '\t' \
        '$$2 && ($$3 == ENVIRON["head_checksum"] || index(ENVIRON["name"], $$4) == 1)' \
        $$next_state/learnt.tsv | sort -k 2,2nr > work/alike
    learned_bytes=0
    while read -r old_digest old_size _; do
        if [ "$$(head -c $$old_size work/copy | sha256sum)" = "$$old_digest  -" ]; then
            learned_bytes=$$old_size
            break
        fi
    done < work/alike
    if [ $$learned_bytes -lt $$size ]; then
        # If the learned prefix of a table ends within a row, restart at the start of that row.
        if [[ -n "$(FIELD)" || $${path,,} =~ \.(csv|tsv|jsonl|ndjson|json)$$ ]] &&
            [ $$(head -c $$((learned_bytes + 1)) work/copy | tail -c 2 | tr -d '\r\n' | wc -c) = 2 ]
        then
            learned_bytes=$$(head -c $$learned_bytes work/copy | head -n -1 | wc -c)
        fi
        # The relative path is kept, because Hive partition directories supply columns.
        mkdir -p "$$2/$$(dirname -- "$$path")"
        { print_header; tail -c +$$((learned_bytes + 1)) work/copy; } > "$$2/$$path"
        printf '%s\t%d\t%s\t%s\n' $${digest:0:64} $$size "$$head_checksum" "$$name" \
            >> $$next_state/learnt.tsv
    fi
    [[ $$1 != *.gz ]] || printf '%s\t0\t\t\n' $$3 >> $$next_state/learnt.tsv
    rm work/copy
}

# The header of a delimited table is the first line that contains the column name FIELD.
print_header() {
    [[ $$learned_bytes != 0 && "$(filter --no-header,$(PREPARE))" = "" ]] || return 0
    boundary=$$'([,;|"\t\r]|::|$$)'
    if [ -z "$(FIELD)" ]; then
        [[ $${path,,} != *.[ct]sv ]] || head -n 1 work/copy
    elif ! grep -qa '{ *"' <(head -c 8 work/copy); then
        grep -aiE -m 1 "(^|$$boundary) *$(FIELD) *$$boundary" \
            <(head -c $$learned_bytes work/copy | head -n 100) || head -n 1 work/copy
    fi
}

train_model() {
    $(W2V) $(PREPARE) work/new -o work/tokens.txt
    corpus=work/tokens.txt
    if [ -n "$(PHRASES)" ]; then
        $(W2V) phrases $$corpus --save-phrases work/found.tsv -o /dev/null
        awk '!seen[$$1, $$2]++' work/found.tsv $$(ls "$(PHRASES)" 2>/dev/null) \
            > $$next_state/phrases.tsv
        $(W2V) phrases $$corpus --read-phrases $$next_state/phrases.tsv -o work/corpus.txt
        corpus=work/corpus.txt
    fi
    init_flags=()
    [ $$generation = 0 ] || init_flags=(--init-from $$current_state/model.ck)
    $(W2V) train $$corpus $(TRAIN_FLAGS) "$${init_flags[@]}" \
        --checkpoint $$next_state/model.ck --report work/run.json -o $$next_state/vectors.bin
}

check_gates() {
    rm -f work/scores.tsv work/drift.tsv work/control.tsv
    candidate=$$next_state/vectors.bin baseline="$(LIVE)" baseline_flags=() overlap_flags=()
    [ -z "$(NEEDS_CHECKPOINT)" ] || candidate=$$next_state/model.ck baseline=$$current_state/model.ck
    if [ -e "$$baseline" ]; then
        baseline_flags=(--baseline "$$baseline" $(if $(TOLERANCE),--tolerance $(TOLERANCE)))
    elif [ -e "$(LIVE)" ]; then
        echo "$(NO_BASELINE_WARNING)" >&2
    fi
    $(if $(TESTS),$(W2V) eval $$candidate $(TESTS) "$${baseline_flags[@]}" > work/scores.tsv)
    if [ -e "$(LIVE)" ]; then
        if [ -n "$(MIN_OVERLAP_RATIO)" ]; then
            $(W2V) train $$corpus $(TRAIN_FLAGS) "$${init_flags[@]}" -seed $(CONTROL_SEED) \
                -o work/control.bin
            $(W2V) align work/control.bin $$next_state/vectors.bin > work/control.tsv
            rm work/control.bin
            overlap_flags=(--min-overlap "$$($(SCALE_OVERLAP) work/control.tsv)")
        fi
        $(W2V) align $$next_state/vectors.bin "$(LIVE)" "$${overlap_flags[@]}" $(ALIGN_FLAGS) \
            -o work/aligned.bin > work/drift.tsv
        mv work/aligned.bin $$next_state/vectors.bin
    fi
}

# The vectors are published first, because the old phrases are compatible with the new vectors.
publish_state() {
    [ $$1 != state/0 ] || return 0
    if [[ ! -e $$1/published || ! -e "$(LIVE)" || ! -e "$(or $(PHRASES),.)" ]]; then
        $(W2V) convert $$1/vectors.bin -o "$(LIVE)"
        if [ -n "$(PHRASES)" ]; then
            cp $$1/phrases.tsv "$(PHRASES).tmp"
            mv "$(PHRASES).tmp" "$(PHRASES)"
        fi
        touch $$1/published
    fi
    for old_state in state/*; do
        if [[ $$old_state =~ ^state/[0-9]+$$ && $$old_state != "$$1" ]]; then
            rm -f $$old_state/{published,vectors.bin,phrases.tsv,model.ck,learnt.tsv}
            rmdir --ignore-fail-on-non-empty $$old_state
        fi
    done
}
endef
