/*
 * LevelDB and RocksDB as rivals of the Write Buffer tree; see lsm_rivals.h.
 */
#include "lsm_rivals.h"

#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/filter_policy.h>
#include <leveldb/write_batch.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>

namespace
{

constexpr size_t memtable_bytes = 64 << 20;
constexpr int filter_bits = 10;
constexpr int batch_records = 1000;

template <typename Status>
void
require(const Status &status)
{
	if (status.ok())
		return;
	std::printf("# %s\n", status.ToString().c_str());
	std::exit(1);
}

class DiscardedFile : public leveldb::WritableFile
{
	leveldb::Status Append(const leveldb::Slice & /*data*/) override
	{
		return {};
	}
	leveldb::Status Close() override
	{
		return {};
	}
	leveldb::Status Flush() override
	{
		return {};
	}
	leveldb::Status Sync() override
	{
		return {};
	}
};

/* LevelDB has no setting that turns its log off, so we throw away what it writes there. */
class EnvWithoutLog : public leveldb::EnvWrapper
{
  public:
	EnvWithoutLog() : leveldb::EnvWrapper(leveldb::Env::Default())
	{
	}

	leveldb::Status NewWritableFile(const std::string &path, leveldb::WritableFile **file) override
	{
		if (path.substr(path.rfind('.') + 1) != "log")
			return target()->NewWritableFile(path, file);
		*file = new DiscardedFile;
		return {};
	}
};

struct Level
{
	using Slice = leveldb::Slice;

	explicit Level(const char *path)
	{
		leveldb::Options options;
		leveldb::DB *opened = nullptr;

		options.create_if_missing = true;
		options.env = &env;
		options.write_buffer_size = memtable_bytes;
		options.compression = leveldb::kNoCompression;
		options.filter_policy = filter.get();
		require(leveldb::DB::Open(options, path, &opened));
		db.reset(opened);
	}

	EnvWithoutLog env;
	std::unique_ptr<const leveldb::FilterPolicy> filter{leveldb::NewBloomFilterPolicy(filter_bits)};
	std::unique_ptr<leveldb::DB> db;
	leveldb::ReadOptions reading;
	leveldb::WriteOptions writing;
	leveldb::WriteBatch batch;
	int batched = 0;
};

struct Rocks
{
	using Slice = rocksdb::Slice;

	explicit Rocks(const char *path)
	{
		rocksdb::Options options;
		rocksdb::BlockBasedTableOptions table;
		rocksdb::DB *opened = nullptr;

		table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(filter_bits));
		options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
		options.create_if_missing = true;
		options.write_buffer_size = memtable_bytes;
		options.compression = rocksdb::kNoCompression;
		writing.disableWAL = true;
		require(rocksdb::DB::Open(options, path, &opened));
		db.reset(opened);
	}

	std::unique_ptr<rocksdb::DB> db;
	rocksdb::ReadOptions reading;
	rocksdb::WriteOptions writing;
	rocksdb::WriteBatch batch;
	int batched = 0;
};

template <typename Rival> struct Calls
{
	static typename Rival::Slice bytes_of(const uint64_t &word)
	{
		return {reinterpret_cast<const char *>(&word), sizeof(word)};
	}

	static void write_batch(Rival *rival)
	{
		require(rival->db->Write(rival->writing, &rival->batch));
		rival->batch.Clear();
		rival->batched = 0;
	}

	static void *open(const char *path)
	{
		return new Rival(path);
	}

	static void put(void *store, uint64_t key, uint64_t value)
	{
		auto *rival = static_cast<Rival *>(store);

		rival->batch.Put(bytes_of(key), bytes_of(value));
		if (++rival->batched == batch_records)
			write_batch(rival);
	}

	static bool get(void *store, uint64_t key, uint64_t *value)
	{
		auto *rival = static_cast<Rival *>(store);
		std::string found;

		if (rival->batched > 0)
			write_batch(rival);
		if (!rival->db->Get(rival->reading, bytes_of(key), &found).ok() ||
			found.size() != sizeof(*value))
			return false;
		std::memcpy(value, found.data(), sizeof(*value));
		return true;
	}

	static void close(void *store)
	{
		delete static_cast<Rival *>(store);
	}

	static constexpr Store named(const char *name) noexcept
	{
		return {name, open, put, get, close};
	}
};

} // namespace

const Store leveldb_store = Calls<Level>::named("LevelDB");
const Store rocksdb_store = Calls<Rocks>::named("RocksDB");
