weir_module(store USES weir_topic SOURCES
    backlog.c backlog_read.c cache.c commit.c compaction.c entry.c folder.c index.c janitor.c
    message_record.c page.c ram_disk.c record.c recover.c segment.c spare.c store.c tail.c)
