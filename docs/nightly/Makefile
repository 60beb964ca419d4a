# Retrain on all the text when it changes, and publish the vectors only if they pass the gates.
# Run it again after any failure: it resumes from the last completed step.

W2V = w2v
TEXT = text
TRAIN_FLAGS = -cbow 0 -size 100 -threads 8
QUESTIONS = questions.txt
MIN_ACCURACY = 0.25
TESTS = --analogies "$(QUESTIONS)" --min-accuracy $(MIN_ACCURACY)
TOLERANCE =
MIN_OVERLAP_RATIO =
ALIGN_FLAGS =
LIVE = vectors.bin
LIVE_CHECKPOINT = $(LIVE).ck
PHRASES = phrases.tsv

# These tests need the output weights, which only a checkpoint has. The others read vector files.
NEEDS_CHECKPOINT := $(filter --predict --next-item --next-item=%,$(TESTS))
NO_BASELINE_WARNING = warning: $(LIVE) has no checkpoint, so this run is not compared with it

# The control model differs from the new one only in its seed. This filter reads the summary of
# their alignment, and prints MIN_OVERLAP_RATIO times their neighbor overlap.
CONTROL_SEED = 982451653
SCALE_OVERLAP = LC_ALL=C awk '$$1 == "neighbour_overlap" { print $$2 * $(MIN_OVERLAP_RATIO) }'

ifndef HAS_LOCK

# Concurrent runs would overwrite each other's files, so the second fails with status 75.
.PHONY: $(LIVE)
$(LIVE):
	@mkdir -p work && flock -n -E 75 work/lock \
	    $(MAKE) --no-print-directory -f $(firstword $(MAKEFILE_LIST)) HAS_LOCK=1

else

.DELETE_ON_ERROR:
.PHONY: FORCE
.DEFAULT_GOAL = work/published

# A new file may have an old mtime, so this checksums each file's name, inode, size, mtime and
# ctime, which no copy preserves. It is computed before the text is read, so the next run detects
# changes made during this one. If find fails, the text counts as changed.
LISTING_CHECKSUM := $(shell { find -L "$(TEXT)" ! -type d -printf '%p %i %s %T@ %C@\n' 2>/dev/null \
    || echo $$$$ `date`; } | LC_ALL=C sort | cksum)
ifneq ($(LISTING_CHECKSUM),$(shell cat work/listing 2>/dev/null))
work/tokens.txt: FORCE
endif

# If the tokens are unchanged, the file keeps its mtime and no later rule runs.
work/tokens.txt:
	rm -f work/listing
	$(W2V) tokenize "$(TEXT)" -o work/new-tokens.txt
	if cmp -s work/new-tokens.txt $@; then rm work/new-tokens.txt; else mv work/new-tokens.txt $@; fi
	echo "$(LISTING_CHECKSUM)" > work/listing

# Published phrases stay in the list, even if their scores fall below the threshold.
work/phrases.tsv: work/tokens.txt $(MAKEFILE_LIST)
	$(W2V) phrases $< --save-phrases work/found.tsv -o /dev/null
	LC_ALL=C awk '!seen[$$1, $$2]++' work/found.tsv $(wildcard $(PHRASES)) > $@.tmp
	mv $@.tmp $@

# A checkpoint is valid only for one corpus and one set of flags.
work/corpus.txt: work/tokens.txt work/phrases.tsv
	rm -f work/run.checkpoint
	$(W2V) phrases $< --read-phrases work/phrases.tsv -o $@

work/trained.bin: work/corpus.txt $(if $(wildcard work/run.checkpoint),,FORCE)
	$(W2V) train $< $(TRAIN_FLAGS) --deterministic \
	    --checkpoint work/run.checkpoint --resume --report work/run.json -o $@

work/control.tsv: work/trained.bin
	$(W2V) train work/corpus.txt $(TRAIN_FLAGS) --deterministic -seed $(CONTROL_SEED) \
	    -o work/control.bin
	$(W2V) align work/control.bin $< > $@.tmp
	rm work/control.bin
	mv $@.tmp $@

HAS_LIVE := $(wildcard $(LIVE))
CANDIDATE := $(if $(NEEDS_CHECKPOINT),work/run.checkpoint,work/trained.bin)
BASELINE := $(and $(HAS_LIVE),$(wildcard $(if $(NEEDS_CHECKPOINT),$(LIVE_CHECKPOINT),$(LIVE))))
BASELINE_FLAGS := $(if $(BASELINE),--baseline $(BASELINE) $(if $(TOLERANCE),--tolerance $(TOLERANCE)))
CONTROL := $(if $(MIN_OVERLAP_RATIO),work/control.tsv)
OVERLAP_FLAGS := $(if $(CONTROL),--min-overlap "$$($(SCALE_OVERLAP) $(CONTROL))")

# scores.tsv is not a target, so make keeps it when a gate fails. The vectors are published first:
# the old phrases are compatible with the new vectors, but not necessarily the reverse.
HAS_OUTPUTS := $(and $(HAS_LIVE),$(wildcard $(LIVE_CHECKPOINT)),$(wildcard $(PHRASES)))
work/published: work/trained.bin $(CONTROL) $(if $(HAS_OUTPUTS),,FORCE)
	rm -f $@ work/scores.tsv work/drift.tsv
	$(if $(HAS_LIVE),$(if $(BASELINE),,echo "$(NO_BASELINE_WARNING)" >&2))
	$(if $(TESTS),$(W2V) eval $(CANDIDATE) $(TESTS) $(BASELINE_FLAGS) > work/scores.tsv)
	$(if $(HAS_LIVE),$(W2V) align $< $(LIVE) $(OVERLAP_FLAGS) $(ALIGN_FLAGS) \
	    -o work/aligned.bin > work/drift.tsv)
	cp work/run.checkpoint $(LIVE_CHECKPOINT).tmp
	$(W2V) convert $(if $(HAS_LIVE),work/aligned.bin,$<) -o $(LIVE)
	mv $(LIVE_CHECKPOINT).tmp $(LIVE_CHECKPOINT)
	cp work/phrases.tsv $(PHRASES).tmp
	mv $(PHRASES).tmp $(PHRASES)
	touch $@

endif
