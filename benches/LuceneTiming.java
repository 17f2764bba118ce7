// Times Lucene at its fastest: one field, one segment, no stop words, no keys fetched and no query cache.
// It answers each line of standard input with one line. The parts of a request are separated by tabs:
//   index   FOLDER  TEXTS                  indexes a file with one text a line
//   search  FOLDER  LIMIT  KIND  WORDS ... runs each query once; a limit of 0 counts
// The answer to a search is a JSON list of [microseconds, hits], by this process's own clock.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.StringJoiner;
import org.apache.lucene.analysis.Analyzer;
import org.apache.lucene.analysis.CharArraySet;
import org.apache.lucene.analysis.en.EnglishAnalyzer;
import org.apache.lucene.document.Document;
import org.apache.lucene.document.Field;
import org.apache.lucene.document.TextField;
import org.apache.lucene.index.DirectoryReader;
import org.apache.lucene.index.IndexWriter;
import org.apache.lucene.index.IndexWriterConfig;
import org.apache.lucene.search.BooleanClause.Occur;
import org.apache.lucene.search.BooleanQuery;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.TopScoreDocCollectorManager;
import org.apache.lucene.store.MMapDirectory;
import org.apache.lucene.util.QueryBuilder;

public class LuceneTiming {
    static final Analyzer ANALYZER = new EnglishAnalyzer(CharArraySet.EMPTY_SET);
    static final QueryBuilder BUILDER = new QueryBuilder(ANALYZER);

    public static void main(String[] args) throws Exception {
        var searchers = new HashMap<String, IndexSearcher>();
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String request; (request = requests.readLine()) != null; ) {
            String[] parts = request.split("\t");
            if (parts[0].equals("index")) {
                searchers.remove(parts[1]);
                index(Path.of(parts[1]), Path.of(parts[2]));
                System.out.println("[]");
                continue;
            }
            if (!searchers.containsKey(parts[1])) {
                var searcher = new IndexSearcher(DirectoryReader.open(new MMapDirectory(Path.of(parts[1]))));
                searcher.setQueryCache(null);
                searchers.put(parts[1], searcher);
            }
            System.out.println(search(searchers.get(parts[1]), parts));
        }
    }

    static void index(Path folder, Path file) throws Exception {
        var config = new IndexWriterConfig(ANALYZER).setRAMBufferSizeMB(1024).setUseCompoundFile(false);
        try (var writer = new IndexWriter(new MMapDirectory(folder), config); var texts = Files.newBufferedReader(file)) {
            for (String text; (text = texts.readLine()) != null; ) {
                var document = new Document();
                document.add(new TextField("text", text, Field.Store.NO));
                writer.addDocument(document);
            }
            writer.forceMerge(1);
        }
    }

    static StringJoiner search(IndexSearcher searcher, String[] parts) throws Exception {
        int limit = Integer.parseInt(parts[2]);
        var answers = new StringJoiner(", ", "[", "]");
        for (int at = 3; at < parts.length; at += 2) {
            long start = System.nanoTime();
            Query query = parse(parts[at], parts[at + 1]);
            int hits = limit == 0
                ? searcher.count(query)
                : searcher.search(query, new TopScoreDocCollectorManager(limit, limit)).scoreDocs.length;
            long time = System.nanoTime() - start;
            answers.add("[" + time / 1e3 + ", " + hits + "]");
        }
        return answers;
    }

    static Query parse(String kind, String words) {
        if (kind.equals("phrase")) {
            return BUILDER.createPhraseQuery("text", words);
        }
        if (words.indexOf('+') < 0 && words.indexOf('-') < 0) {
            return BUILDER.createBooleanQuery("text", words, kind.equals("all") ? Occur.MUST : Occur.SHOULD);
        }
        var query = new BooleanQuery.Builder();
        for (String word : words.split(" ")) {
            var occur = word.startsWith("+") ? Occur.MUST : word.startsWith("-") ? Occur.MUST_NOT : Occur.SHOULD;
            query.add(BUILDER.createBooleanQuery("text", word), occur);
        }
        return query.build();
    }
}
