BEGIN TRANSACTION;
CREATE TABLE `message` (
          `id` text PRIMARY KEY,
          `session_id` text NOT NULL,
          `time_created` integer NOT NULL,
          `time_updated` integer NOT NULL,
          `data` text NOT NULL,
          CONSTRAINT `fk_message_session_id_session_id_fk` FOREIGN KEY (`session_id`) REFERENCES `session`(`id`) ON DELETE CASCADE
        );
INSERT INTO "message" VALUES('msg_2bfd138ac001ICmckfPeqzcc5w','ses_d402ec876ffecAfQgtfhqhQfUk',1798514489516,1798514491956,'{"role":"user","time":{"created":1798514489516},"agent":"build","model":{"providerID":"mock","modelID":"model"},"summary":{"diffs":[]}}');
INSERT INTO "message" VALUES('msg_2bfd14048001a5Lbd3O551YUXG','ses_d402ec876ffecAfQgtfhqhQfUk',1798514491464,1798514493676,'{"parentID":"msg_2bfd138ac001ICmckfPeqzcc5w","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/project","root":"/home/dev/project"},"cost":0,"tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"modelID":"model","providerID":"mock","time":{"created":1798514491464,"completed":1798514493675},"finish":"stop"}');
INSERT INTO "message" VALUES('msg_2bfd159bb001lP5o5JUkWcixSF','ses_d402ea659ffeUo4IiwubzcvM4B',1798514489516,1798514497981,'{"role":"user","time":{"created":1798514489516},"agent":"build","model":{"providerID":"mock","modelID":"model"},"summary":{"diffs":[]}}');
INSERT INTO "message" VALUES('msg_2bfd159c000179u60ccKsqonbh','ses_d402ea659ffeUo4IiwubzcvM4B',1798514491464,1798514497987,'{"parentID":"msg_2bfd159bb001lP5o5JUkWcixSF","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/project","root":"/home/dev/project"},"cost":0,"tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"modelID":"model","providerID":"mock","time":{"created":1798514491464,"completed":1798514493675},"finish":"stop"}');
INSERT INTO "message" VALUES('msg_2bfd15a1d001wncSRUIU6m58XB','ses_d402ea659ffeUo4IiwubzcvM4B',1798514498077,1798514500031,'{"role":"user","time":{"created":1798514498077},"agent":"build","model":{"providerID":"mock","modelID":"model"},"summary":{"diffs":[]}}');
INSERT INTO "message" VALUES('msg_2bfd16110001H75oHCdmo6BsN4','ses_d402ea659ffeUo4IiwubzcvM4B',1798514499856,1798514501244,'{"parentID":"msg_2bfd15a1d001wncSRUIU6m58XB","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/project","root":"/home/dev/project"},"cost":0,"tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"modelID":"model","providerID":"mock","time":{"created":1798514499856,"completed":1798514501243},"finish":"stop"}');
CREATE TABLE `part` (
          `id` text PRIMARY KEY,
          `message_id` text NOT NULL,
          `session_id` text NOT NULL,
          `time_created` integer NOT NULL,
          `time_updated` integer NOT NULL,
          `data` text NOT NULL,
          CONSTRAINT `fk_part_message_id_message_id_fk` FOREIGN KEY (`message_id`) REFERENCES `message`(`id`) ON DELETE CASCADE
        );
INSERT INTO "part" VALUES('prt_2bfd138b7001DoAMY8cMBZQNlq','msg_2bfd138ac001ICmckfPeqzcc5w','ses_d402ec876ffecAfQgtfhqhQfUk',1798514489542,1798514489545,'{"type":"text","text":"Q1 which kiln suits porcelain"}');
INSERT INTO "part" VALUES('prt_2bfd148b10015lrmM3ig1U2Uf0','msg_2bfd14048001a5Lbd3O551YUXG','ses_d402ec876ffecAfQgtfhqhQfUk',1798514493617,1798514493619,'{"snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-start"}');
INSERT INTO "part" VALUES('prt_2bfd148b5001QL35Ji5KomiGVo','msg_2bfd14048001a5Lbd3O551YUXG','ses_d402ec876ffecAfQgtfhqhQfUk',1798514493621,1798514493626,'{"type":"text","text":"A1 done.","time":{"start":1798514493621,"end":1798514493624}}');
INSERT INTO "part" VALUES('prt_2bfd148d200172NBUgijWncpNX','msg_2bfd14048001a5Lbd3O551YUXG','ses_d402ec876ffecAfQgtfhqhQfUk',1798514493650,1798514493652,'{"reason":"stop","snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-finish","tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"cost":0}');
INSERT INTO "part" VALUES('prt_2bfd159be001iZmRjp1rj67H5C','msg_2bfd159bb001lP5o5JUkWcixSF','ses_d402ea659ffeUo4IiwubzcvM4B',1798514497982,1798514497984,'{"type":"text","text":"Q1 which kiln suits porcelain"}');
INSERT INTO "part" VALUES('prt_2bfd159c5001jO2weG39UbucVP','msg_2bfd159c000179u60ccKsqonbh','ses_d402ea659ffeUo4IiwubzcvM4B',1798514497989,1798514497990,'{"snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-start"}');
INSERT INTO "part" VALUES('prt_2bfd159ca001mFrwQZ3IgJhIWS','msg_2bfd159c000179u60ccKsqonbh','ses_d402ea659ffeUo4IiwubzcvM4B',1798514497994,1798514497995,'{"type":"text","text":"A1 done.","time":{"start":1798514493621,"end":1798514493624}}');
INSERT INTO "part" VALUES('prt_2bfd159cc001b0fAdf8r6eaaqg','msg_2bfd159c000179u60ccKsqonbh','ses_d402ea659ffeUo4IiwubzcvM4B',1798514497996,1798514497997,'{"reason":"stop","snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-finish","tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"cost":0}');
INSERT INTO "part" VALUES('prt_2bfd15a2f001Imkuz6N5HU7IYS','msg_2bfd15a1d001wncSRUIU6m58XB','ses_d402ea659ffeUo4IiwubzcvM4B',1798514498102,1798514498104,'{"type":"text","text":"Q2 and which glaze for stoneware"}');
INSERT INTO "part" VALUES('prt_2bfd16624001DUNij8fgOWD4zu','msg_2bfd16110001H75oHCdmo6BsN4','ses_d402ea659ffeUo4IiwubzcvM4B',1798514501156,1798514501162,'{"snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-start"}');
INSERT INTO "part" VALUES('prt_2bfd1662b001Ldkfx1n3NMbk9Y','msg_2bfd16110001H75oHCdmo6BsN4','ses_d402ea659ffeUo4IiwubzcvM4B',1798514501163,1798514501174,'{"type":"text","text":"A2 done.","time":{"start":1798514501163,"end":1798514501171}}');
INSERT INTO "part" VALUES('prt_2bfd1665d001t7WfxRN9dZYaHF','msg_2bfd16110001H75oHCdmo6BsN4','ses_d402ea659ffeUo4IiwubzcvM4B',1798514501213,1798514501215,'{"reason":"stop","snapshot":"4b825dc642cb6eb9a060e54bf8d69288fbee4904","type":"step-finish","tokens":{"total":1010,"input":1000,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"cost":0}');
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
INSERT INTO "session" VALUES('ses_d402ec876ffecAfQgtfhqhQfUk','global',NULL,NULL,'glowing-meadow','/home/dev/project','','Named by the mock','1.19.5',NULL,0,0,0,NULL,NULL,0.0,1000,10,0,0,0,NULL,'[{"permission":"question","pattern":"*","action":"deny"},{"permission":"plan_enter","pattern":"*","action":"deny"},{"permission":"plan_exit","pattern":"*","action":"deny"}]','build','{"id":"model","providerID":"mock","variant":"default"}',1798514489225,1798514493697,NULL,NULL);
INSERT INTO "session" VALUES('ses_d402ea659ffeUo4IiwubzcvM4B','global',NULL,NULL,'jolly-knight','/home/dev/project','','Named by the mock (fork #1)','1.19.5',NULL,0,0,0,NULL,NULL,0.0,2000,20,0,0,0,NULL,NULL,'build','{"id":"model","providerID":"mock","variant":"default"}',1798514497958,1798514501281,NULL,NULL);
CREATE INDEX `message_session_time_created_id_idx` ON `message` (`session_id`,`time_created`,`id`);
CREATE INDEX `part_message_id_id_idx` ON `part` (`message_id`,`id`);
CREATE INDEX `part_session_idx` ON `part` (`session_id`);
CREATE INDEX `session_project_idx` ON `session` (`project_id`);
CREATE INDEX `session_workspace_idx` ON `session` (`workspace_id`);
CREATE INDEX `session_parent_idx` ON `session` (`parent_id`);
COMMIT;
