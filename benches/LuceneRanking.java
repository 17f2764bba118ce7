// Ranks texts as Lucene does by default: BM25 over one field, with the English analyzer and its stop words.
// Arguments: a file with one text a line, a file with one query a line, how many hits to give, and
// optionally another analyzer, such as de.GermanAnalyzer.
// Prints a JSON list for each query: the line numbers of its best texts, counting from 1.
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.StringJoiner;
import org.apache.lucene.analysis.Analyzer;
import org.apache.lucene.document.Document;
import org.apache.lucene.document.Field;
import org.apache.lucene.document.StoredField;
import org.apache.lucene.document.TextField;
import org.apache.lucene.index.DirectoryReader;
import org.apache.lucene.index.IndexWriter;
import org.apache.lucene.index.IndexWriterConfig;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.store.ByteBuffersDirectory;
import org.apache.lucene.util.QueryBuilder;

public class LuceneRanking {
    public static void main(String[] args) throws Exception {
        var name = "org.apache.lucene.analysis." + (args.length > 3 ? args[3] : "en.EnglishAnalyzer");
        var analyzer = (Analyzer) Class.forName(name).getConstructor().newInstance();
        var directory = new ByteBuffersDirectory();
        try (var writer = new IndexWriter(directory, new IndexWriterConfig(analyzer))) {
            int id = 0;
            for (String text : Files.readAllLines(Path.of(args[0]))) {
                var document = new Document();
                document.add(new StoredField("id", ++id));
                document.add(new TextField("text", text, Field.Store.NO));
                writer.addDocument(document);
            }
        }
        var searcher = new IndexSearcher(DirectoryReader.open(directory));
        var stored = searcher.storedFields();
        var builder = new QueryBuilder(analyzer);
        for (String text : Files.readAllLines(Path.of(args[1]))) {
            var ids = new StringJoiner(", ", "[", "]");
            // A text of stop words alone gives no query.
            var query = builder.createBooleanQuery("text", text);
            if (query != null) {
                for (var hit : searcher.search(query, Integer.parseInt(args[2])).scoreDocs) {
                    ids.add(stored.document(hit.doc).getField("id").numericValue().toString());
                }
            }
            System.out.println(ids);
        }
    }
}
