BEGIN TRANSACTION;
CREATE TABLE `message` (
          `id` text PRIMARY KEY,
          `session_id` text NOT NULL,
          `time_created` integer NOT NULL,
          `time_updated` integer NOT NULL,
          `data` text NOT NULL,
          CONSTRAINT `fk_message_session_id_session_id_fk` FOREIGN KEY (`session_id`) REFERENCES `session`(`id`) ON DELETE CASCADE
        );
INSERT INTO "message" VALUES('msg_2bfd3a5a70011j80m9QPUGB8WD','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514648487,1798514651454,'{"role":"user","time":{"created":1798514648487},"agent":"build","model":{"providerID":"mock","modelID":"model"},"summary":{"diffs":[]}}');
INSERT INTO "message" VALUES('msg_2bfd3a605001qgVplawwQUWZP5','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514648581,1798514651374,'{"parentID":"msg_2bfd3a5a70011j80m9QPUGB8WD","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/project","root":"/home/dev/project"},"cost":0,"tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"modelID":"model","providerID":"mock","time":{"created":1798514648581,"completed":1798514651372},"finish":"stop"}');
INSERT INTO "message" VALUES('msg_2bfd3b5ed001kKla7nfSsUtvNT','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514652653,1798514652934,'{"role":"user","time":{"created":1798514652653},"agent":"build","model":{"providerID":"mock","modelID":"model"},"summary":{"diffs":[]}}');
INSERT INTO "message" VALUES('msg_2bfd3b607001wJCjH1f1a2C3pe','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514652679,1798514652892,'{"parentID":"msg_2bfd3b5ed001kKla7nfSsUtvNT","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/project","root":"/home/dev/project"},"cost":0,"tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"modelID":"model","providerID":"mock","time":{"created":1798514652679,"completed":1798514652891},"finish":"stop"}');
INSERT INTO "message" VALUES('msg_2bfd3baeb001v8EYgPFhMsaFqO','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514653931,1798514654034,'{"role":"user","time":{"created":1798514653931},"agent":"build","model":{"providerID":"mock","modelID":"model"},"summary":{"diffs":[]}}');
INSERT INTO "message" VALUES('msg_2bfd3baf6001Ny0c9VYCMrSPkb','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514653943,1798514654018,'{"parentID":"msg_2bfd3baeb001v8EYgPFhMsaFqO","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/project","root":"/home/dev/project"},"cost":0,"tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"modelID":"model","providerID":"mock","time":{"created":1798514653943,"completed":1798514654017},"finish":"stop"}');
INSERT INTO "message" VALUES('msg_2bfd3bf1c001MBULkOdjZU1rFH','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514655004,1798514655107,'{"role":"user","model":{"providerID":"mock","modelID":"model"},"agent":"build","time":{"created":1798514655004},"summary":{"diffs":[]}}');
INSERT INTO "message" VALUES('msg_2bfd3bf26001mS5XxRtrErX6Rg','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514655014,1798514655088,'{"role":"assistant","parentID":"msg_2bfd3bf1c001MBULkOdjZU1rFH","mode":"compaction","agent":"compaction","summary":true,"path":{"cwd":"/home/dev/project","root":"/home/dev/project"},"cost":0,"tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"modelID":"model","providerID":"mock","time":{"created":1798514655014,"completed":1798514655088},"finish":"stop"}');
INSERT INTO "message" VALUES('msg_2bfd3c313001FULEyB44x3eFOw','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514656019,1798514656140,'{"role":"user","time":{"created":1798514656019},"agent":"build","model":{"providerID":"mock","modelID":"model"},"summary":{"diffs":[]}}');
INSERT INTO "message" VALUES('msg_2bfd3c320001Ey2BhlaJ5BSGq4','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514656032,1798514656118,'{"parentID":"msg_2bfd3c313001FULEyB44x3eFOw","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/project","root":"/home/dev/project"},"cost":0,"tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"modelID":"model","providerID":"mock","time":{"created":1798514656032,"completed":1798514656117},"finish":"stop"}');
CREATE TABLE `part` (
          `id` text PRIMARY KEY,
          `message_id` text NOT NULL,
          `session_id` text NOT NULL,
          `time_created` integer NOT NULL,
          `time_updated` integer NOT NULL,
          `data` text NOT NULL,
          CONSTRAINT `fk_part_message_id_message_id_fk` FOREIGN KEY (`message_id`) REFERENCES `message`(`id`) ON DELETE CASCADE
        );
INSERT INTO "part" VALUES('prt_2bfd3a5ad001hVctPGjrKsVwBt','msg_2bfd3a5a70011j80m9QPUGB8WD','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514648507,1798514648509,'{"type":"text","text":"Q1 which kiln suits porcelain"}');
INSERT INTO "part" VALUES('prt_2bfd3b08e00142QArsXn60tU8S','msg_2bfd3a605001qgVplawwQUWZP5','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514651278,1798514651280,'{"snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-start"}');
INSERT INTO "part" VALUES('prt_2bfd3b092001XncwBz09MtZm1v','msg_2bfd3a605001qgVplawwQUWZP5','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514651283,1798514651286,'{"type":"text","text":"A1 done.","time":{"start":1798514651283,"end":1798514651286}}');
INSERT INTO "part" VALUES('prt_2bfd3b0b6001gWHBpKe6iX8z73','msg_2bfd3a605001qgVplawwQUWZP5','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514651318,1798514651319,'{"reason":"stop","snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-finish","tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"cost":0}');
INSERT INTO "part" VALUES('prt_2bfd3b5f2001UbEOE7BTLZTla3','msg_2bfd3b5ed001kKla7nfSsUtvNT','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514652662,1798514652663,'{"type":"text","text":"Q2 and which glaze for stoneware"}');
INSERT INTO "part" VALUES('prt_2bfd3b676001RvgIwF1EaBgPz3','msg_2bfd3b607001wJCjH1f1a2C3pe','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514652790,1798514652792,'{"snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-start"}');
INSERT INTO "part" VALUES('prt_2bfd3b67e0011WBVsVnf3Jg8Z9','msg_2bfd3b607001wJCjH1f1a2C3pe','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514652798,1798514652807,'{"type":"text","text":"A2 done.","time":{"start":1798514652798,"end":1798514652806}}');
INSERT INTO "part" VALUES('prt_2bfd3b6ae001kNwoShLDTXKLaZ','msg_2bfd3b607001wJCjH1f1a2C3pe','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514652846,1798514652847,'{"reason":"stop","snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-finish","tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"cost":0}');
INSERT INTO "part" VALUES('prt_2bfd3baeb002s27Y6SJddIRK85','msg_2bfd3baeb001v8EYgPFhMsaFqO','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514653933,1798514653934,'{"type":"text","text":"Q3 how long to dry a teapot"}');
INSERT INTO "part" VALUES('prt_2bfd3bb1e001VCs6KHDEk2Hg18','msg_2bfd3baf6001Ny0c9VYCMrSPkb','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514653982,1798514653983,'{"snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-start"}');
INSERT INTO "part" VALUES('prt_2bfd3bb20001RGbF78inxmErt0','msg_2bfd3baf6001Ny0c9VYCMrSPkb','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514653984,1798514653987,'{"type":"text","text":"A3 done.","time":{"start":1798514653984,"end":1798514653986}}');
INSERT INTO "part" VALUES('prt_2bfd3bb3100120pPd1LZRxBhMd','msg_2bfd3baf6001Ny0c9VYCMrSPkb','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514654002,1798514654002,'{"reason":"stop","snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-finish","tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"cost":0}');
INSERT INTO "part" VALUES('prt_2bfd3bf1f001TpAHsMdNXMUXP4','msg_2bfd3bf1c001MBULkOdjZU1rFH','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514655007,1798514655009,'{"type":"compaction","auto":false}');
INSERT INTO "part" VALUES('prt_2bfd3bf45001uu5oD6nIQNTAev','msg_2bfd3bf26001mS5XxRtrErX6Rg','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514655045,1798514655046,'{"snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-start"}');
INSERT INTO "part" VALUES('prt_2bfd3bf48001nltz0byxRLO36G','msg_2bfd3bf26001mS5XxRtrErX6Rg','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514655048,1798514655051,'{"type":"text","text":"The earlier talk, condensed by the mock.","time":{"start":1798514655048,"end":1798514655050}}');
INSERT INTO "part" VALUES('prt_2bfd3bf5c0014ql3zzFogvAuzs','msg_2bfd3bf26001mS5XxRtrErX6Rg','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514655068,1798514655069,'{"reason":"stop","snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-finish","tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"cost":0}');
INSERT INTO "part" VALUES('prt_2bfd3c3140016icffS4JQ4paHw','msg_2bfd3c313001FULEyB44x3eFOw','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514656023,1798514656023,'{"type":"text","text":"Q4 what makes celadon green"}');
INSERT INTO "part" VALUES('prt_2bfd3c34d0012FFganoUxmF6QJ','msg_2bfd3c320001Ey2BhlaJ5BSGq4','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514656077,1798514656080,'{"snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-start"}');
INSERT INTO "part" VALUES('prt_2bfd3c351001iplfYDJvsARMHl','msg_2bfd3c320001Ey2BhlaJ5BSGq4','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514656081,1798514656085,'{"type":"text","text":"A4 done.","time":{"start":1798514656081,"end":1798514656083}}');
INSERT INTO "part" VALUES('prt_2bfd3c365001BatambeS8Eye03','msg_2bfd3c320001Ey2BhlaJ5BSGq4','ses_d402c5ab3ffeWdrCiRoqXwQg10',1798514656101,1798514656103,'{"reason":"stop","snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-finish","tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"cost":0}');
CREATE TABLE `session` (
          `id` text PRIMARY KEY,
          `project_id` text NOT NULL,
          `workspace_id` text,
          `parent_id` text,
          `slug` text NOT NULL,
          `directory` text NOT NULL,
          `path` text,
          `title` text NOT NULL,
          `version` text NOT NULL,
          `share_url` text,
          `summary_additions` integer,
          `summary_deletions` integer,
          `summary_files` integer,
          `summary_diffs` text,
          `metadata` text,
          `cost` real DEFAULT 0 NOT NULL,
          `tokens_input` integer DEFAULT 0 NOT NULL,
          `tokens_output` integer DEFAULT 0 NOT NULL,
          `tokens_reasoning` integer DEFAULT 0 NOT NULL,
          `tokens_cache_read` integer DEFAULT 0 NOT NULL,
          `tokens_cache_write` integer DEFAULT 0 NOT NULL,
          `revert` text,
          `permission` text,
          `agent` text,
          `model` text,
          `time_created` integer NOT NULL,
          `time_updated` integer NOT NULL,
          `time_compacting` integer,
          `time_archived` integer,
          CONSTRAINT `fk_session_project_id_project_id_fk` FOREIGN KEY (`project_id`) REFERENCES `project`(`id`) ON DELETE CASCADE
        );
INSERT INTO "session" VALUES('ses_d402c5ab3ffeWdrCiRoqXwQg10','global',NULL,NULL,'swift-panda','/home/dev/project','','Named by the mock','1.19.5',NULL,0,0,0,NULL,NULL,0.0,5000,50,0,0,0,NULL,NULL,'build','{"id":"model","providerID":"mock"}',1798514648396,1798514656128,NULL,NULL);
CREATE INDEX `message_session_time_created_id_idx` ON `message` (`session_id`,`time_created`,`id`);
CREATE INDEX `part_message_id_id_idx` ON `part` (`message_id`,`id`);
CREATE INDEX `part_session_idx` ON `part` (`session_id`);
CREATE INDEX `session_project_idx` ON `session` (`project_id`);
CREATE INDEX `session_workspace_idx` ON `session` (`workspace_id`);
CREATE INDEX `session_parent_idx` ON `session` (`parent_id`);
COMMIT;
